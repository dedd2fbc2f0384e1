#pragma once

#include <string_view>
#include <vector>

namespace weir::bench {

// The first rule's flow, the last rule's, or those of up to kMostFlows rules in random order.
enum class Hit : uint8_t { First, Last, Spread };
inline constexpr std::string_view kHitNames[] = {"first", "last", "spread"};

struct MemoryResult {
  std::string_view type;
  size_t rules;
  Hit hit;
  unsigned frame_size;
  size_t flows = 1;
  double mpps = 0;
  double kept = 0;  // of the rate with one rule, in the same rounds
  double burst_median_us = 0;
  double burst_p99_us = 0;
};

// Times every case for one stage type on the present core. `rule_counts` starts with 1. Throws Error if a
// rule's counter differs from what was sent to it.
std::vector<MemoryResult> time_in_memory(std::string_view type, const std::vector<size_t>& rule_counts,
                                         unsigned rounds);

}  // namespace weir::bench
