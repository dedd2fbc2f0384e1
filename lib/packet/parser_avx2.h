#pragma once

#include "weir/packet/burst.h"

namespace weir {

// The parser's short cut for whole TCP and UDP packets with one VLAN tag at most, and without options or
// extension headers. It takes eight packets at a time, and returns those that it has parsed. The others'
// words may be overwritten with anything.
PacketMask parse_plain_avx2(Burst& burst, PacketMask packets, WordSet wanted) noexcept;

}  // namespace weir
