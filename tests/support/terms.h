#pragma once

#include <bit>

#include "weir/packet/match.h"

namespace weir::test {

// For tests that draw terms of any form on any field. In ip_flags only a mask reaches every bit, so an exact
// value or a range there becomes one that takes the same values or more.
inline Term on_all_bits(Term term) {
  if (term.field != Field::IpFlags || term.form == Term::Form::Masked) return term;
  const auto differing = static_cast<unsigned>(term.first ^ term.highest());
  const FieldValue mask = low_bits(term.bits()) & ~low_bits(std::bit_width(differing));
  return {term.field, Term::Form::Masked, false, term.first & mask, mask, {}, term.negated};
}

}  // namespace weir::test
