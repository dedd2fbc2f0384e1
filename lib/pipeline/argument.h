// Reading and encoding the arguments of actions. Mistakes throw InputError at their place.
#pragma once

#include <type_traits>
#include <vector>

#include "weir/base/bytes.h"
#include "weir/base/node.h"

namespace weir {

// The mapping may hold only these keys, each once and with a value.
void require_action_keys(const Node& mapping, std::string_view action,
                         const std::vector<std::string_view>& keys);

uint64_t parse_action_number(const Node& node, std::string_view what, uint64_t least, uint64_t most);

// The same, but it may also be written as 10k, 2.5M or 1G, in powers of 1,000.
uint64_t parse_action_amount(const Node& node, std::string_view what, uint64_t least, uint64_t most);

// The names of unnamed rules are hashed from these bytes, so an argument's layout must never change.
template <class Argument>
Bytes encode_argument(const Argument& argument) {
  static_assert(std::has_unique_object_representations_v<Argument>, "equal arguments must encode alike");
  return {reinterpret_cast<const char*>(&argument), sizeof argument};
}

template <class Argument>
Argument decode_argument(ByteView bytes) {
  if (bytes.size() != sizeof(Argument)) throw InputError("the argument of an action is damaged");
  return load_unaligned<Argument>(bytes.data());
}

}  // namespace weir
