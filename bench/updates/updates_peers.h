// Loading five-tuple rules from text with each tool's own command.
#pragma once

#include "bench/workload.h"

namespace weir::bench {

struct PeerResult {
  std::string name;
  double rules_per_second = 0;  // zero if it could not be measured
  std::string note;
};

// tc, nftables and Open vSwitch, in a network namespace of their own that ends with the call. It needs root.
std::vector<PeerResult> time_peers(std::span<const ClassBenchRule> exact_rules);

// The same rules as input for `weirctl batch`.
std::string weirctl_lines(std::span<const ClassBenchRule> exact_rules);

}  // namespace weir::bench
