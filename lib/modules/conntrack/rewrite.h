#pragma once

#include "weir/modules/conntrack/reader.h"

namespace weir::conntrack {

// Gives one side of the packet the address and port that it has in `to`, and keeps every checksum right. In
// an ICMP error it also translates the quoted packet, back to what its receiver sent.
void rewrite_side(Burst& burst, unsigned packet, const Reading& reading, Side side, const Tuple& to) noexcept;

}  // namespace weir::conntrack
