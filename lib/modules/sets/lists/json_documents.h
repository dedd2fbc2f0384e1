#pragma once

#include <functional>

#include "weir/base/node.h"
#include "weir/modules/sets/lists/address_list.h"

namespace weir {

// Visits each of the JSON documents that follow one another in the text. Its nodes know their lines, and last
// for that call. Other lines, unless they are comments, are rejected. A document that is broken makes the
// list suspect, and is visited as far as it goes.
void for_each_json_document(std::string_view text, ListBuilder& list,
                            const std::function<void(const Node&)>& visit);

// Both are empty unless there is a single value.
inline std::string_view text_of(const Node& node) {
  return node.kind() == Node::Kind::Scalar ? node.text() : "";
}
inline std::string_view text_under(const Node& node, std::string_view key) {
  const Node* const value = node.kind() == Node::Kind::Map ? node.find(key) : nullptr;
  return value != nullptr ? text_of(*value) : "";
}

}  // namespace weir
