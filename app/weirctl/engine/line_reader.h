#pragma once

#include <optional>
#include <vector>

#include "weir/cli/terminal.h"

namespace weirctl {

// Gives the lines of a file of any length in place, without their LF or CRLF or a byte-order mark.
class LineReader {
 public:
  static constexpr size_t kLongestLine = size_t{4} << 20;
  // This many bytes past a line's end may be read, as the JSON parser needs.
  static constexpr size_t kPadding = 64;

  explicit LineReader(Input& input) : input_(input) {}

  // The line lasts until the next call. Throws PlacedError if it is too long, or if the file is in UTF-16.
  std::optional<std::string_view> next();

  uint32_t line_number() const { return line_number_; }

 private:
  void read_more();
  std::string_view take(size_t size, size_t skipped);

  Input& input_;
  std::vector<char> buffer_ = std::vector<char>((size_t{256} << 10) + kPadding);
  size_t start_ = 0;
  size_t end_ = 0;
  bool ended_ = false;
  uint32_t line_number_ = 0;
};

}  // namespace weirctl
