// Rule sets of shapes that ClassBench lacks, with traffic that is hard for each.
#pragma once

#include "bench/workload.h"

namespace weir::bench {

// The flags of the traffic's TCP segments.
inline constexpr uint8_t kShapeTcpFlags = 0x10;

struct Shape {
  std::string name;
  std::vector<Bytes> matches;  // the first match wins
  std::vector<Header> trace;   // of TCP frames of 64 bytes
};

// A firewall's groups: each rule has 20 of 50 source /24s, 20 of 500 servers and 5 of `ports` ports. The
// traffic is random within those.
Shape groups_shape(size_t rules, size_t ports, size_t packets, uint64_t seed);

// Every pair of prefix lengths around one source and one destination, port after port; and both
// addresses under random masks. Each packet is a random point in a random rule.
Shape nested_shape(size_t rules, size_t packets, uint64_t seed);
Shape masks_shape(size_t rules, size_t packets, uint64_t seed);

// Only ranges of `pkt_len`, or only `tcp_flags`. No packet matches, so each must be held against them all.
Shape lengths_shape(size_t rules, size_t packets, uint64_t seed);
Shape flags_shape(size_t rules, size_t packets, uint64_t seed);

}  // namespace weir::bench
