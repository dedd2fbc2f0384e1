// The link types of captures.
#pragma once

#include <cstdint>

#include "weir/base/bytes.h"

namespace weir {

inline constexpr uint32_t kLinkEthernet = 1;

// Throws InputError, naming the type, unless it is Ethernet, Linux cooked or raw IP.
void require_known_link_type(uint32_t link_type);

// Gives the frame an Ethernet header in place of its own. MAC addresses that the capture lacks are zero. A
// frame too short for its own header becomes empty.
void convert_to_ethernet(uint32_t link_type, Bytes& frame);

}  // namespace weir
