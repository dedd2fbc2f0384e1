// PPPoE sessions (RFC 2516) and MPLS labels (RFC 3032), which lie between a frame's tags and its IP header.
// XDP has a twin in xdp/bpf/encapsulation.h.
#pragma once

#include "weir/packet/parser.h"

namespace weir {

inline constexpr unsigned kMaxLabels = 16;
inline constexpr unsigned kLabelSize = 4;
inline constexpr uint32_t kBottomOfStack = 1U << 8;

struct Encapsulation {
  Malformed fault = Malformed::No;
  uint16_t ip_type = 0;  // the Ethernet type of the IP packet inside, or 0 if there is none
  uint16_t size = 0;     // up to that packet
  uint32_t word = 0;     // for kWordMpls
};

// `bytes` follow the Ethernet type, which is PPPoE's or MPLS's. `on_wire` is at least `readable`.
Encapsulation read_encapsulation(uint32_t ether_type, const uint8_t* bytes, uint32_t readable,
                                 uint32_t on_wire) noexcept;

}  // namespace weir
