// Spreads flows over paths: the same for both directions, in every run and on every machine. All the
// fragments of a packet go by its addresses, and frames without IP by their MAC addresses. It has no secret,
// so it must never place an entry in a table.
#pragma once

#include "weir/packet/burst.h"

namespace weir {

uint32_t flow_hash(const Burst& burst, unsigned i) noexcept;

// The same for each of `packets`, and quicker. Other entries are overwritten.
void flow_hashes(const Burst& burst, PacketMask packets, uint32_t (&hashes)[kMaxBurst]) noexcept;

}  // namespace weir
