// Outside the packet path, every failure is an Error thrown with a message fit to show the user.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace weir {

// A place in a text, counted from 1. Line 0 means that the place is not known.
struct Position {
  uint32_t line = 0;
  uint32_t column = 0;
};

// Something failed while running: exit status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Bad usage or bad input: exit status 2.
class InputError : public Error {
 public:
  explicit InputError(const std::string& message, Position position = {})
      : Error(message), position_(position) {}

  Position position() const { return position_; }

  // The same error as "FILE:LINE:COLUMN: message". For whoever knows the file's name.
  InputError in_file(std::string_view file) const;

 private:
  Position position_;
};

// Throws Error("`doing`: <what errno says>").
[[noreturn]] void throw_errno(std::string_view doing);

}  // namespace weir
