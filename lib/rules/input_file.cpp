#include "weir/rules/input_file.h"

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
  for (size_t got = kReadChunk; got == kReadChunk;) {
    const size_t start = content.size();
    content.resize(start + kReadChunk);
    got = input.read(content.data() + start, kReadChunk);
    content.resize(start + got);
    require_fit(content.size());
  }
  return content;
}

}  // namespace weir
