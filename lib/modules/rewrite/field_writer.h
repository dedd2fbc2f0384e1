#pragma once

#include "weir/packet/match.h"
#include "weir/pipeline/action.h"

namespace weir {

// Gives packets the term's value, under its mask, in a field that is kSettable. Those that lack the field
// stay as they are.
void write_field(Burst& burst, PacketMask packets, const Term& term, Drops& drops) noexcept;

}  // namespace weir
