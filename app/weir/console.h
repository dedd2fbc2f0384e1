// Data goes to standard output, and all else to standard error.
#pragma once

#include <cstdio>
#include <span>
#include <string>
#include <string_view>

#include "weir/base/error.h"

namespace weir::app {

// Throws Error unless every byte was written.
inline void print_data(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw_errno("cannot write to standard output");
  }
}

inline void print_note(std::string_view line) {
  std::fprintf(stderr, "%.*s\n", static_cast<int>(line.size()), line.data());
}

inline void print_notes(std::span<const std::string> lines) {
  for (const std::string& line : lines) print_note(line);
}

}  // namespace weir::app
