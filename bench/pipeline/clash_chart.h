#pragma once

#include "bench/pipeline/clash_live.h"
#include "bench/pipeline/clash_memory.h"

namespace weir::bench {

// As SVG: the rates in memory against the number of rules, and below them the live run if there was one.
void draw_clash_chart(const std::string& file, const std::vector<MemoryResult>& memory,
                      const std::vector<LiveResult>& live);

}  // namespace weir::bench
