// Each stage's size and the bound of its lookup, for `weirctl status` and `weir check`. Writer thread only.
#pragma once

#include "weir/pipeline/policy.h"
#include "weir/telemetry/report.h"

namespace weir::control {

struct StageSummary {
  std::string table;               // empty if there are no stages
  std::vector<std::string> notes;  // one for each stage whose bound is high
};
StageSummary summarise_stages(const Policy& policy);
void add_stage_summaries(Report& list, const Policy& policy);

}  // namespace weir::control
