#include "weir/cli/terminal.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "weir/input/input_file.h"

namespace weirctl {

void print(std::string_view data) {
  if (std::fwrite(data.data(), 1, data.size(), stdout) != data.size() || std::fflush(stdout) != 0) {
    weir::throw_errno("cannot write the output");
  }
}

void remark(std::string_view line) {
  std::fprintf(stderr, "%.*s\n", static_cast<int>(line.size()), line.data());
}

std::string read_input(const std::string& file, size_t most_bytes) {
  try {
    return weir::read_whole_file(file == "-" ? "/dev/stdin" : file, most_bytes);
  } catch (const weir::InputError& error) {
    throw PlacedError(error.in_file(file == "-" ? "<stdin>" : file).what());
  }
}

Input::Input(const std::string& file)
    : name_(file == "-" ? "<stdin>" : file),
      file_(file == "-" ? dup(STDIN_FILENO) : open(file.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (!file_) fail();
}

size_t Input::read(char* buffer, size_t size) {
  for (;;) {
    const ssize_t got = ::read(file_.get(), buffer, size);
    if (got >= 0) return got;
    if (errno != EINTR) fail();
  }
}

void Input::fail() const {
  const int cause = errno;
  throw PlacedError(fmt::format("{}: cannot read it: {}", name_, std::generic_category().message(cause)));
}

}  // namespace weirctl
