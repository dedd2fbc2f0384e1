#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "weir/base/error.h"

namespace weir {

struct Member;

// One value of a YAML or JSON document, with its place. It is a view: the document owns the text and the
// children. Scalars stay text, so quoting never changes what a value means.
class Node {
 public:
  enum class Kind : uint8_t { Empty, Scalar, List, Map };

  Node() = default;
  explicit Node(Position at) : position_(at) {}
  Node(std::string_view text, Position at) : Node(Kind::Scalar, text.data(), text.size(), at) {}
  Node(std::span<const Node> items, Position at) : Node(Kind::List, items.data(), items.size(), at) {}
  Node(std::span<const Member> members, Position at);

  Kind kind() const { return kind_; }
  Position position() const { return position_; }

  // Each throws an InputError at this place if the node is of another kind.
  std::string_view text() const {
    expect(Kind::Scalar);
    return {static_cast<const char*>(data_), size_};
  }
  std::span<const Node> items() const {
    expect(Kind::List);
    return {static_cast<const Node*>(data_), size_};
  }
  std::span<const Member> members() const;

  // A list's items, or else this node alone.
  std::span<const Node> one_or_more() const { return kind_ == Kind::List ? items() : std::span(this, 1); }

  // The value under `key` in a map, or null.
  const Node* find(std::string_view key) const;

  [[noreturn]] void fail(const std::string& message) const;

 private:
  Node(Kind kind, const void* data, size_t size, Position at)
      : data_(data), size_(static_cast<uint32_t>(size)), position_(at), kind_(kind) {}
  void expect(Kind wanted) const {
    if (kind_ != wanted) fail_kind(wanted);
  }
  [[noreturn]] void fail_kind(Kind wanted) const;

  const void* data_ = nullptr;
  uint32_t size_ = 0;
  Position position_;
  Kind kind_ = Kind::Empty;
};

struct Member {
  Node key;
  Node value;
};

inline Node::Node(std::span<const Member> members, Position at)
    : Node(Kind::Map, members.data(), members.size(), at) {}

inline std::span<const Member> Node::members() const {
  expect(Kind::Map);
  return {static_cast<const Member*>(data_), size_};
}

}  // namespace weir
