// Each stage's size and the bound of its lookup, for `weirctl status` and `weir check`. Writer thread only.
#pragma once

#include "weir/pipeline/policy.h"
#include "weir/telemetry/report.h"

namespace weir::control {

// A table, and a line for each stage whose bound is high. Empty if there are no stages.
std::string stage_summary_text(const Policy& policy);
void add_stage_summaries(Report& list, const Policy& policy);

}  // namespace weir::control
