#include "weir/replay/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "weir/base/error.h"

namespace weir {
namespace {

// Opening /dev/stdout instead would empty a file that the shell appends to.
std::FILE* open_for_output(const std::filesystem::path& file) {
  return file == "-" ? fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "wb")
                     : std::fopen(file.c_str(), "wbe");
}

}  // namespace

OutputFile::OutputFile(const std::filesystem::path& file)
    : doing_("cannot write " + (file == "-" ? "to standard output" : file.string())),
      stream_(open_for_output(file), std::fclose) {
  if (!stream_) throw_errno(doing_);
}

void OutputFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) != bytes.size()) throw_errno(doing_);
}

void OutputFile::close() {
  if (std::fclose(stream_.release()) != 0) throw_errno(doing_);
}

}  // namespace weir
