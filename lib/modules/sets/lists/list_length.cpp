#include "weir/modules/sets/lists/list_length.h"

#include "weir/base/text.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/list_lines.h"

namespace weir {

LengthName judge_length_name(std::string_view name) {
  using Choices = std::initializer_list<std::string_view>;
  const auto has = [&](Choices words) {
    return std::any_of(words.begin(), words.end(),
                       [&](std::string_view word) { return contains_ignoring_case(name, word); });
  };
  const auto is = [&](Choices words) {
    return std::any_of(words.begin(), words.end(),
                       [&](std::string_view word) { return equals_ignoring_case(name, word); });
  };
  if (has({"port", "count", "score", "hits", "attacks", "prefixes"})) return LengthName::Other;
  if (has({"mask", "prefix", "pfx", "cidr", "netblock"}) || is({"bits", "netbits", "plen"}))
    return LengthName::Certain;
  return is({"len", "length", "netlen", "subnet"}) ? LengthName::Likely : LengthName::Unknown;
}

bool fits_length(const sets::AnyRange& address, uint64_t length) {
  return length <= address.bits() && widen_to(address, static_cast<unsigned>(length)).first == address.first;
}

void LengthTally::count(const sets::AnyRange& address, uint64_t length) {
  ++pairs;
  in_range += length <= address.bits() ? 1 : 0;
  if (!fits_length(address, length)) return;
  ++fitting;
  zero_bits += address.bits() - length;
}

}  // namespace weir
