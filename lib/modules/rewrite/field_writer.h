#pragma once

#include "weir/pipeline/action.h"
#include "weir/packet/match.h"

namespace weir {

bool can_set(Field field);

// Gives packets the term's value, under its mask, in a field that can_set. Those that lack the field stay as
// they are.
void write_field(Burst& burst, PacketMask packets, const Term& term, Drops& drops) noexcept;

}  // namespace weir
