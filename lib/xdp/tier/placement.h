// Says where a plan has a rule applied, and why.
#pragma once

#include "weir/pipeline/offload.h"
#include "weir/xdp/tier/planner.h"

namespace weir::tier {

// `mapping` is of the policy's layout; it may be null if the rule is kUnplanned. For such a rule `why_not` is
// empty, unless no plan could have it.
Placement place_rule(const Policy& policy, const RuleMapping* mapping, size_t stage, RuleId id,
                     uint32_t slot_or_reason);

// Visits every rule, and `default`, with the placement that it has once XDP has caught up. It needs no
// kernel.
void forecast(const Policy& policy, const std::vector<QueueSet>& queues, const PlanLimits& limits,
              const Offload::PlacementVisitor& visit);

}  // namespace weir::tier
