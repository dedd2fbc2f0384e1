#pragma once

#include "weir/packet/burst.h"

namespace weir::balance {

// Whether the sender of a parsed IP packet may be told that it is too big (RFC 1812, RFC 4443).
bool may_answer_too_big(Burst& burst, unsigned i) noexcept;

// Turns such a packet into that ICMP error, from the address that it was sent to.
void answer_too_big(Burst& burst, unsigned i, uint32_t mtu) noexcept;

}  // namespace weir::balance
