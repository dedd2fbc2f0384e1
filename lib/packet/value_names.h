// The names that values have. They are built in, so that a rule file means the same on every machine.
#pragma once

#include <span>
#include <string_view>

#include "weir/packet/fields.h"

namespace weir {

struct NamedValue {
  std::string_view name;
  uint64_t value = 0;
  uint64_t mask = 0;  // 0 if the name stands for one value
};

// Where a value has several names, the first is the one to print. For IcmpType, those of ICMP in IPv4.
std::span<const NamedValue> value_names(Syntax syntax);
std::span<const NamedValue> icmpv6_type_names();

// In any letter case, and with _ for -. Null if there is none.
const NamedValue* find_name(std::span<const NamedValue> names, std::string_view name);

}  // namespace weir
