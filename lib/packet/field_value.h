#pragma once

#include <optional>

#include "weir/packet/burst.h"
#include "weir/packet/field_bits.h"
#include "weir/packet/match.h"

namespace weir {

// What a well-formed packet, parsed with kAllWords, holds in a field, as an Exact term. Nothing if it lacks
// the field. For in_port it is the port's index. Too slow for the packet path.
inline std::optional<Term> field_value(const Burst& burst, unsigned packet, Field field) {
  const auto word = [&](KeyWord which) { return burst.key.word[which][packet]; };
  const FieldInfo& info = field_info(field);
  if ((word(info.presence_word) & info.presence_bits) != info.presence_bits) return std::nullopt;
  Term term{.field = field, .ipv6 = info.syntax == Syntax::IpAddress && (word(kWordTag) & tag::kIpv6) != 0};
  for (const KeySlice& slice : term.slices())
    term.first = term.first << slice.bits | (word(slice.word) & slice.mask()) >> slice.shift;
  return term;
}

}  // namespace weir
