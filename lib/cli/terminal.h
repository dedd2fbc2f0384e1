// Data goes to stdout, and all else to stderr.
#pragma once

#include <string>
#include <string_view>

#include "weir/base/error.h"
#include "weir/base/unique_fd.h"

namespace weirctl {

// Bad input whose message begins with its own place, and so is shown without the program's name.
class PlacedError : public weir::InputError {
 public:
  explicit PlacedError(const std::string& message) : InputError(message) {}
};

// Throws Error if stdout does not take it.
void print(std::string_view data);

void remark(std::string_view line);

// All of a file, or of stdin for "-", unpacked if it is gzipped. It is read here so that the daemon does not
// open it with its own rights for a client. Throws PlacedError.
std::string read_input(const std::string& file, size_t most_bytes);

// A file, or stdin for "-". Throws InputError if it cannot be opened or read.
class Input {
 public:
  explicit Input(const std::string& file);

  const std::string& name() const { return name_; }  // for messages
  size_t read(char* buffer, size_t size);            // 0 at the end

 private:
  [[noreturn]] void fail() const;

  std::string name_;
  weir::UniqueFd file_;
};

}  // namespace weirctl
