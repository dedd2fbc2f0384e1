// YAML text in, a tree of Nodes out.
#pragma once

#include <memory>
#include <memory_resource>
#include <string_view>

#include "weir/base/node.h"

namespace weir {

inline constexpr size_t kMaxYamlBytes = size_t{1} << 30;
inline constexpr size_t kMaxYamlDepth = 32;
// Aliases may add this much to a document, counting each value as its length plus one.
inline constexpr size_t kMaxAliasBytes = size_t{64} << 20;

// One document, which owns its nodes and their text. Aliases and `<<` merges are resolved, every key is a
// scalar, and no mapping repeats a key. Once made, any thread may read it.
class YamlDocument {
 public:
  // Takes UTF-8, or what a byte-order mark names, with any line ending. Throws InputError at the place of a
  // mistake.
  explicit YamlDocument(std::string_view text);

  // Empty if the text holds only comments.
  const Node& root() const { return root_; }

 private:
  std::unique_ptr<std::pmr::monotonic_buffer_resource> arena_;
  Node root_;
};

}  // namespace weir
