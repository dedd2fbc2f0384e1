// The terms of one field as runs of values, and what is left of the field when they are negated.
#pragma once

#include <vector>

#include "weir/packet/match.h"

namespace weir {

// Whether the term names one run of values. A name does not, nor does a mask with a gap.
bool is_span(const Term& term);

// Turns terms that are spans into Range terms that do not touch: IPv4 before IPv6, and each in rising order.
void merge_spans(std::vector<Term>& spans);

// Whether `complement` takes the term's values out. It does for spans, and for any mask on up to eight bits.
bool has_exact_complement(const Term& term);

// The field's values that none of these terms names, in both families, as Exact and Range terms that are not
// negated. It passes over terms without an exact complement, and so never gives too few. On ip_flags the
// result speaks of all four bits, so it is not for append_term. `terms` is not empty.
std::vector<Term> complement(std::span<const Term> terms);

// A sound match's terms, a field at a time.
std::vector<std::vector<Term>> terms_by_field(ByteView match);

}  // namespace weir
