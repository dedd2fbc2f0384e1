#include "weir/xdp/tier/placement.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/modules/conntrack/tracking.h"
#include "weir/pipeline/rule_table.h"

namespace weir::tier {
namespace {

std::string stage_name(const Policy& policy, size_t stage) {
  return quote_for_message(policy.layout().stages[stage].name);
}

std::string blame(const Policy& policy, RuleMapping::Blocker blocker) {
  const std::string stage = stage_name(policy, blocker.stage);
  if (blocker.id == kNoRule) return fmt::format("it is behind stage {}, which XDP cannot read", stage);
  const RuleRecord* const record = policy.table(blocker.stage).record(blocker.id);
  if (record == nullptr) return {};
  return fmt::format("it is behind rule {} of stage {}, which XDP cannot see past",
                     quote_for_message(record->name()), stage);
}

std::string explain_no_slot(const Policy& policy, const RuleMapping::Stage& stage, uint32_t slot_or_reason) {
  if (slot_or_reason == kNoQueue) return "its stage sees no queue that has XDP";
  if (slot_or_reason == kTooComplex) return "its match has too many values or sets";
  if (slot_or_reason == kTooManyShapes) return "the rules before it have too many different shapes";
  if (slot_or_reason == kFull) return "the kernel's tables are full";
  if (slot_or_reason == kWildJump) return "it jumps backwards, or too many stages before it jump";
  if (slot_or_reason == kRewritesWhatIsRead) return "a later stage reads what its actions change";
  if (slot_or_reason == kGoesOnOddly) return "its stage reads `mark` for more than the places of `go_on`";
  if (slot_or_reason == kUnevenJump)
    return "it jumps over a stage that sees only some of its ports or queues";
  if (stage.earlier) return blame(policy, *stage.earlier);
  return slot_or_reason == kBehind || slot_or_reason == kShadowed ? blame(policy, stage.blocker) : "";
}

// Empty if XDP has the connections, or the rule needs none.
std::string blame_tracking(const Policy& policy, size_t stage, bool passes) {
  if (tracking_of(policy) != XdpTracking::InWorkers) return {};
  const conntrack::TrackedStages tracked = policy.part<conntrack::Tracking>().stages();
  size_t first = 0;
  while (!tracked.have_state(first)) ++first;
  if (stage < first && !passes) return {};
  return "the workers track connections, from stage " + stage_name(policy, first) + " on";
}

}  // namespace

Placement place_rule(const Policy& policy, const RuleMapping* mapping, size_t stage, RuleId id,
                     uint32_t slot_or_reason) {
  const Layout& layout = policy.layout();
  const bool is_default = stage == layout.stages.size();
  const bool monitor = !is_default && layout.stages[stage].monitor;
  const Treatment& treatment = is_default ? layout.unmatched : policy.table(stage).outcomes()[id]->treatment;
  const Effect effect = effect_of(treatment, monitor);
  const bool readable = is_default || is_readable(layout.stages[stage]);
  const std::string no_slot =
      slot_or_reason != kUnplanned ? explain_no_slot(policy, mapping->stages[stage], slot_or_reason) : "";

  Placement placement;
  if (!readable) {
    placement.why_unheld = fmt::format("it is a {} rule", layout.stages[stage].type->name());
  } else if (effect.held == XdpAction::Unknown) {
    placement.why_unheld = "its actions change the packet";
  } else {
    // Monitors do not run then, so one that glances holds back no later stage.
    const bool is_tracked = policy.part<conntrack::Tracking>().stages().have_state(stage);
    placement.why_unheld = slot_or_reason >= kWildJump ? no_slot
                           : is_tracked                ? blame_tracking(policy, stage, false)
                                                       : "";
  }

  if (!layout.early_drop) {
    placement.why_not = "`early_drop` is off";
  } else if (readable && effect.action == XdpAction::Send) {
    placement.why_not = "it sends packets out";
  } else if (readable && !effect.is_in_xdp()) {
    placement.why_not = "its verdict or an action needs a worker";
  } else if (!readable) {
    placement.why_not = placement.why_unheld;
  } else {
    placement.why_not = blame_tracking(policy, stage, effect.action == XdpAction::Pass);
    if (placement.why_not.empty()) placement.why_not = no_slot;
  }
  placement.in_kernel = placement.why_not.empty() && slot_or_reason < kUnplanned;
  placement.diverts = layout.early_drop && !placement.in_kernel && (monitor || treatment.goes_on());
  // These judge nothing.
  if (monitor || is_default) placement.why_unheld.clear();
  return placement;
}

void forecast(const Policy& policy, const std::vector<QueueSet>& queues, const PlanLimits& limits,
              const Offload::PlacementVisitor& visit) {
  PolicyCopier copier(policy);
  while (!copier.advance()) continue;
  const RuleMapping mapping = make_plan(copier.take(), queues, limits).mapping;
  const size_t stages = policy.layout().stages.size();
  for (size_t stage = 0; stage < stages; ++stage) {
    const std::vector<uint32_t>& slots = mapping.stages[stage].slot_of_rule;
    for (const RuleRecord* record : policy.table(stage).in_order()) {
      const uint32_t slot_or_reason = record->id < slots.size() ? slots[record->id] : kFull;
      visit(stage, record->name(), place_rule(policy, &mapping, stage, record->id, slot_or_reason));
    }
  }
  visit(stages, {}, place_rule(policy, &mapping, stages, 0, mapping.stages.back().slot_of_rule[0]));
}

}  // namespace weir::tier
