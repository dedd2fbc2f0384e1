#pragma once

#include <string>
#include <vector>

namespace weir::bench {

struct LiveResult {
  std::string filter;  // such as "tc u32, hashed"
  size_t rules;
  size_t flows;  // one is that of the last rule
  double offered_mpps = 0;
  double mpps = 0;  // of packets that a rule dropped
  bool generator_is_limit = false;
  std::string failure;  // why there is no figure
};

// weir and the kernel's filters in turn, each on a fresh veth for `seconds`. Needs root.
std::vector<LiveResult> time_on_veth(double seconds);

}  // namespace weir::bench
