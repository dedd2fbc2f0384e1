// Which bits of the Bloom filter in bpf/plan_format.h cover a changed rule's packets.
#pragma once

#include <vector>

#include "weir/packet/match.h"

namespace weir {

struct Exemption {
  uint32_t kind = 0;
  uint32_t bit = 0;
};

// One field is enough, if all its alternatives are narrow: an address if possible, otherwise a port. Empty if
// the match has no such field.
std::vector<Exemption> find_exemptions(ByteView match);

}  // namespace weir
