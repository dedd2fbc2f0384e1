// Traffic aimed at the engine's longest paths. The search reads the tables, secret hashes and all, so it
// knows more than any sender can.
#pragma once

#include "bench/workload.h"
#include "weir/cls/engine/view.h"

namespace weir::bench {

// Every lookup probes every table. What a header can change is how many leaves are then tested.
struct LookupPath {
  unsigned leaves = 0;
  RuleId winner = kNoRule;
};
LookupPath follow_path(const engine::View& view, const Header& header, bool ipv6);

// Two traces as long as `ordinary`. One takes the longest paths found, which may be few and stay in the
// cache. The other takes long paths all over the tables.
std::array<std::vector<Header>, 2> aim_traces(const engine::View& view, std::span<const Header> ordinary,
                                              bool ipv6, uint64_t seed);

}  // namespace weir::bench
