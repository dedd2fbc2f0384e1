// The tier's counters, and why a rule is not in it.
#include "weir/xdp/tier/placement.h"
#include "weir/xdp/tier/tier.h"

namespace weir::tier {

Traffic Tier::rule_traffic(const RuleTable& table, RuleId id) const {
  Traffic sum;
  const auto counted = retired_.stages.find(&table);
  if (counted != retired_.stages.end() && id < counted->second.by_rule.size())
    sum = counted->second.by_rule[id];
  for_each_version([&](const PlanVersion& version) {
    if (const auto stage = version.find_stage(table)) sum += version.rule_traffic(*stage, id);
  });
  return sum;
}

Traffic Tier::stage_traffic(const RuleTable& table) const {
  const auto counted = retired_.stages.find(&table);
  Traffic sum = counted != retired_.stages.end() ? counted->second.entered : Traffic();
  for_each_version([&](const PlanVersion& version) {
    if (const auto stage = version.find_stage(table)) sum += version.entered(*stage);
  });
  return sum;
}

void Tier::add_totals(PolicyTotals& totals) const {
  totals.early = retired_.dropped;
  totals.passed_early = retired_.passed;
  totals.unmatched += retired_.unmatched;
  for_each_version([&](const PlanVersion& version) {
    totals.early += version.decided(false);
    totals.passed_early += version.decided(true);
    totals.unmatched += version.unmatched();
  });
  totals.verdicts[static_cast<unsigned>(Verdict::Drop)] += totals.early;
  totals.verdicts[static_cast<unsigned>(Verdict::Pass)] += totals.passed_early;
}

Placement Tier::placement(size_t stage, RuleId id) const {
  const bool is_default = stage == policy_.layout().stages.size();
  const bool has_plan = current_ && !current_->is_void();
  uint32_t slot_or_reason = has_plan ? current_->slot_of(stage, is_default ? 0 : id) : kUnplanned;
  if (slot_or_reason < kUnplanned && rank_of_slot(slot_or_reason) >= current_->valid_end())
    slot_or_reason = kUnplanned;
  Placement placement =
      place_rule(policy_, has_plan ? &current_->mapping() : nullptr, stage, id, slot_or_reason);
  if (!placement.in_kernel && placement.why_not.empty()) {
    placement.why_not = !failure_.empty() ? "the kernel's tables could not be made: " + failure_
                        : is_settled()    ? "its stage has too many rules"
                                          : "it is being copied there";
  }
  if (is_default) {
    PolicyTotals totals;
    add_totals(totals);
    placement.counted_there = totals.unmatched;
  } else {
    placement.counted_there = rule_traffic(policy_.table(stage), id);
  }
  return placement;
}

void Tier::forecast(const PlacementVisitor& visit) const {
  tier::forecast(policy_, kernel_.queues(), limits(), visit);
}

}  // namespace weir::tier
