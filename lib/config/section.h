// What the parts of a rule file have in common. Everything here throws InputError at the place of the
// mistake.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "weir/base/node.h"

namespace weir {

// A mapping that may hold only certain keys, none of them empty.
class Section {
 public:
  // `what` is its name in messages, such as "a port". Keys that start with x- are the user's own.
  Section(const Node& node, std::string_view what, std::span<const std::string_view> keys);
  Section(const Node& node, std::string_view what, std::initializer_list<std::string_view> keys)
      : Section(node, what, std::span(keys.begin(), keys.size())) {}

  const Node* find(std::string_view key) const { return node_.find(key); }
  const Node& require(std::string_view key, std::string_view example) const;

 private:
  const Node& node_;
  std::string_view what_;
};

[[noreturn]] void refuse_unknown_key(const Member& member, std::string_view where,
                                     std::span<const std::string_view> keys);
[[noreturn]] void refuse_empty_key(const Member& member);

// `what` is "rule", "stage" or "port".
std::string_view parse_name(const Node& node, std::string_view what);
std::string_view parse_port_reference(const Node& node, std::span<const std::string> ports);

// The place in `names` of the value of `key`.
size_t parse_choice(const Node& node, std::string_view key, std::span<const std::string_view> names);

// Numbers and ranges, returned rising.
std::vector<uint16_t> parse_queues(const Node& node);

}  // namespace weir
