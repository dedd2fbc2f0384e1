#pragma once

#include <span>

#include "bench/lookup/lookup_trial.h"

namespace weir::bench {

// As SVG: a bar for each side of each set. There is a result for each set.
void draw_lookup_chart(const std::string& file, std::span<const RuleSet> sets,
                       std::span<const TrialResult> results);

}  // namespace weir::bench
