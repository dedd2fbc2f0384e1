// What a partial pattern leaves open of a flower rule, tested on each packet that hits it.
#pragma once

#include <span>
#include <vector>

#include "weir/packet/match.h"

namespace weir::flower {

// Terms, a field at a time, with port names turned into numbers and a set's bit in `first`. A packet must
// meet one term of each field, or none if they are negated. Ranges come last in their field, as merge_spans
// leaves them, and are searched by halves.
using Checks = std::vector<Term>;

// Adds the terms of one field.
void add_check(Checks& checks, std::span<const Term> terms);

bool passes(const Checks& checks, const KeyColumns& keys, unsigned packet) noexcept;
void add_bits_read(const Checks& checks, KeyMask& bits);

}  // namespace weir::flower
