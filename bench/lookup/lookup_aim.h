// Traffic that is hard to look up.
#pragma once

#include "bench/lookup/engine_lookup.h"

namespace weir::bench {

// Each is as long as `ordinary`.

// Half of its headers, at random, are random but for their protocol, and so miss all but the widest rules.
std::vector<Header> trace_with_misses(std::span<const Header> ordinary, uint64_t seed);

// Each field comes from another rule. Such headers go deep into every structure, and all over it.
std::vector<Header> crossed_trace(std::span<const Header> ordinary, uint64_t seed);

// Aimed at the engine by a search that is told the steps of each lookup, and so knows more than any sender
// can. The first takes the longest paths found, which may be few and stay in the cache. The second takes long
// paths all over the tables.
std::array<std::vector<Header>, 2> aim_traces(const EngineLookup& engine, std::span<const Header> ordinary,
                                              uint64_t seed);

}  // namespace weir::bench
