#include "weir/base/node.h"

#include <fmt/core.h>

namespace weir {
namespace {

const char* describe(Node::Kind kind) {
  switch (kind) {
    case Node::Kind::Empty:
      return "nothing";
    case Node::Kind::Scalar:
      return "a single value";
    case Node::Kind::List:
      return "a list, as in [a, b]";
    case Node::Kind::Map:
      return "a mapping, as in {key: value}";
  }
  return "";
}

}  // namespace

const Node* Node::find(std::string_view key) const {
  for (const Member& member : members()) {
    if (member.key.text() == key) return &member.value;
  }
  return nullptr;
}

void Node::fail(const std::string& message) const { throw InputError(message, position_); }

void Node::fail_kind(Kind wanted) const {
  const std::string_view found = describe(kind_);
  fail(fmt::format("found {}; expected {}", found.substr(0, found.find(',')), describe(wanted)));
}

}  // namespace weir
