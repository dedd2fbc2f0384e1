#pragma once

#include "bench/lookup/lookup_trial.h"

namespace weir::bench {

// weir-bench lookup --worst: prints each set's rates on the ordinary trace and on the aimed ones.
std::vector<TrialResult> report_worst_cases(const std::vector<RuleSet>& sets, const TrialOptions& options,
                                            const HugePages& pages, bool json);

}  // namespace weir::bench
