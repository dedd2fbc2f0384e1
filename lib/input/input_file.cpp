#include "weir/input/input_file.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>

#include "weir/base/error.h"

namespace weir {
namespace {

constexpr size_t kReadChunk = size_t{128} << 10;

[[noreturn]] void refuse_file(int cause) {
  throw InputError("cannot read the file: " + std::generic_category().message(cause));
}

uintmax_t size_or_zero(const std::filesystem::path& file) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(file, error);
  return error ? 0 : size;
}

// Doubles in steps that end at the limit. The string's own steps could end at almost twice that.
void grow_towards_limit(std::string& content, size_t needed, size_t limit) {
  while (limit / 2 >= needed) limit /= 2;
  std::string larger;
  larger.reserve(limit);
  content.swap(larger.append(content));
}

}  // namespace

InputFile::InputFile(const std::filesystem::path& file) : stream_(gzopen(file.c_str(), "rbe"), gzclose) {
  if (!stream_) refuse_file(errno);
  gzbuffer(stream_.get(), kReadChunk);
  size_ = size_or_zero(file);
}

size_t InputFile::read(void* into, size_t size) {
  const size_t got = gzfread(into, 1, size, stream_.get());
  if (got == size) return got;
  const int cause = errno;
  int status = Z_OK;
  gzerror(stream_.get(), &status);
  if (status == Z_ERRNO) refuse_file(cause);
  if (status == Z_BUF_ERROR) throw InputError("the gzipped file is cut off");
  if (status != Z_OK) throw InputError("the gzipped file is damaged");
  return got;
}

double InputFile::progress() const {
  if (size_ == 0) return 0;
  return std::clamp(static_cast<double>(gzoffset(stream_.get())) / static_cast<double>(size_), 0.0, 1.0);
}

std::string read_whole_file(const std::filesystem::path& file, size_t most_bytes) {
  const auto require_fit = [&](uintmax_t size) {
    if (size > most_bytes)
      throw InputError(fmt::format("the file is larger than the limit of {} MiB", most_bytes >> 20));
  };
  InputFile input(file);
  const uintmax_t expected = size_or_zero(file);
  require_fit(expected);
  std::string content;
  content.reserve(expected + kReadChunk);
  while (content.size() < most_bytes) {
    const size_t start = content.size();
    const size_t wanted = std::min<size_t>(kReadChunk, most_bytes - start);
    if (start + wanted > content.capacity()) grow_towards_limit(content, start + wanted, most_bytes);
    content.resize(start + wanted);
    content.resize(start + input.read(content.data() + start, wanted));
    if (content.size() < start + wanted) return content;
  }
  // Read apart, since one byte more would double the string's memory.
  char beyond = 0;
  require_fit(content.size() + input.read(&beyond, 1));
  return content;
}

}  // namespace weir
