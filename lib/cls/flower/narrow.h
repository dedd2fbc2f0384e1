// Narrowing an engine's pattern to what one term allows.
#pragma once

#include "weir/cls/engine/pattern.h"
#include "weir/cls/flower/set_bits.h"
#include "weir/packet/match.h"

namespace weir::flower {

// Whether one pattern says all that the term does.
inline bool fits_pattern(const Term& term) {
  return !term.negated &&
         (term.form != Term::Form::Range || field_info(term.field).syntax == Syntax::TransportPort);
}

inline unsigned bit_width128(FieldValue value) {
  const auto upper = static_cast<uint64_t>(value >> 64);
  return upper != 0 ? 64 + std::bit_width(upper) : std::bit_width(static_cast<uint64_t>(value));
}

// To packets that have the term's field, in its family.
[[gnu::always_inline]] inline bool narrow_to_field(engine::Pattern& pattern, const Term& term) {
  const FieldInfo& info = field_info(term.field);
  return pattern.require(info.presence_word, info.presence_bits, info.presence_bits) &&
         (info.syntax != Syntax::IpAddress ||
          pattern.require(kWordTag, term.ipv6 ? tag::kIpv6 : 0, tag::kIpv6));
}

// False if nothing could match any more. A range that does not fit gives only the bits that its ends share.
[[gnu::always_inline]] inline bool narrow(engine::Pattern& pattern, const Term& term) {
  if (term.form == Term::Form::Name) return pattern.require(kSetWord, term.first, term.first);
  const FieldInfo& info = field_info(term.field);
  if (!narrow_to_field(pattern, term)) return false;
  if (info.syntax == Syntax::TransportPort && term.form != Term::Form::Masked) {
    return pattern.require_range(info.slices[0].shift, term.first,
                                 term.form == Term::Form::Range ? term.second : term.first);
  }
  const FieldValue mask = term.form == Term::Form::Range
                              ? low_bits(term.bits()) & ~low_bits(bit_width128(term.first ^ term.second))
                              : term.second;
  unsigned below = term.bits();
  for (const KeySlice& slice : term.slices()) {
    below -= slice.bits;
    const auto part = [&](FieldValue whole) {
      return (static_cast<uint32_t>(below == 0 ? whole : whole >> below) & ~0U >> (32 - slice.bits))
             << slice.shift;
    };
    if (!pattern.require(slice.word, part(term.first), part(mask))) return false;
  }
  return true;
}

// The part of a negated field that a pattern can say.
inline bool narrow_negated(engine::Pattern& pattern, std::span<const Term> terms) {
  uint32_t sets = 0;
  for (const Term& term : terms)
    sets |= term.form == Term::Form::Name ? static_cast<uint32_t>(term.first) : 0;
  const FieldInfo& info = field_info(terms.front().field);
  return pattern.require(info.presence_word, info.presence_bits, info.presence_bits) &&
         pattern.require(kSetWord, 0, sets);
}

// A packet differs from a mask if any one of its bits does. Calls `use` with a term for each.
template <class Use>
void for_each_flipped_bit(const Term& masked, Use use) {
  for (unsigned place = 0; place < masked.bits(); ++place) {
    const FieldValue bit = FieldValue{1} << place;
    if ((masked.second & bit) != 0)
      use(Term{masked.field, Term::Form::Masked, masked.ipv6, ~masked.first & bit, bit});
  }
}

}  // namespace weir::flower
