#pragma once

#include <memory>

#include "weir/base/node.h"

namespace weirctl {

// Reads lines that each hold one JSON object, without allocating once its buffers have grown. As in a rule
// file, every scalar is text, null is Empty, and a key may not repeat. Columns count bytes.
class JsonLineParser {
 public:
  JsonLineParser();
  ~JsonLineParser();

  // The line is not empty, and LineReader::kPadding bytes past it are readable. The tree lasts until the next
  // call, and no longer than the line. Throws InputError at the place of a mistake.
  weir::Node parse(std::string_view line, uint32_t line_number);

 private:
  class Builder;
  std::unique_ptr<Builder> builder_;
};

// A part of `line` again, in the JSON that YAML also reads: YAML has no escaped surrogate pairs. Where it
// can, it keeps each value at its distance from the start, so that the place of an error holds for the line
// too.
std::string reprint_for_yaml(const weir::Node& node, std::string_view line);

}  // namespace weirctl
