// The link types of captures.
#pragma once

#include <cstdint>

#include "weir/base/bytes.h"

namespace weir {

inline constexpr uint32_t kLinkEthernet = 1;

// Throws InputError, naming the type, unless convert_to_ethernet takes it.
void require_known_link_type(uint32_t link_type);

// Gives the frame an Ethernet header in place of its own. MAC addresses that the capture lacks are zero. A
// frame too short for its own header becomes empty. `missing` is how many bytes were cut off its end, which
// only NFLOG's own header can correct.
void convert_to_ethernet(uint32_t link_type, Bytes& frame, uint64_t& missing);

}  // namespace weir
