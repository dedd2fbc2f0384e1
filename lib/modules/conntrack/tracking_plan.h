#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "weir/pipeline/rule_table.h"

namespace weir {

struct TrackingPlan {
  size_t first_stage = SIZE_MAX;  // from which on packets are looked up; none if no rule needs it
  bool enforced = false;          // a stage that does not just monitor needs it
};

// There is a table for each stage.
TrackingPlan find_tracking(std::span<const StageSpec> stages,
                           std::span<const std::shared_ptr<RuleTable>> tables, const OutcomePool& outcomes);

}  // namespace weir
