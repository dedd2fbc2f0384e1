#include "weir/modules/conntrack/tracking_plan.h"

#include <algorithm>

#include "weir/modules/conntrack/nat.h"

namespace weir {
namespace {

// Then it matters where the look-up is: it translates the destination, and it reads the headers as they are.
bool depends_on_look_up(const Outcome& outcome) {
  if (outcome.rewrites && !outcome.is_final) return true;
  return std::ranges::any_of(outcome.treatment.actions, [](const ActionSpec& action) {
    return action.type == &snat_type() || action.type == &dnat_type();
  });
}

}  // namespace

TrackingPlan find_tracking(std::span<const StageSpec> stages,
                           std::span<const std::shared_ptr<RuleTable>> tables, const OutcomePool& outcomes) {
  size_t first = SIZE_MAX;
  size_t first_since_enforcing = SIZE_MAX;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (!tables[stage]->needs_connections()) {
      if (!stages[stage].monitor) first_since_enforcing = SIZE_MAX;
      continue;
    }
    first = std::min(first, stage);
    first_since_enforcing = std::min(first_since_enforcing, stage);
    if (stages[stage].monitor) continue;
    // A monitor must not change what the enforcing stages see.
    const bool must_wait = first != first_since_enforcing && outcomes.any_of(depends_on_look_up);
    return {must_wait ? first_since_enforcing : first, true};
  }
  return {first, false};
}

}  // namespace weir
