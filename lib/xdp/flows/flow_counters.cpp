#include "weir/xdp/flows/flow_counters.h"

namespace weir::flows {

FlowCounters::Contribution::~Contribution() {
  const Traffic last = maps_.traffic(slot_);
  for (const SumPointer& counted : sums_) {
    counted->of_ended += last;
    counted->live_slots.erase(slot_);
  }
}

void FlowCounters::Contribution::add_to(SumPointer& counted) {
  if (!counted) counted = std::make_shared<Sum>();
  sums_.push_back(counted);
  counted->live_slots.insert(slot_);
}

void FlowCounters::attribute(Contribution& contribution, const FlowTrace& trace, const Policy& policy) {
  for (const FlowTrace::Visit& visit : trace.visits) {
    StageSums& stage = stages_[&policy.table(visit.stage)];
    contribution.add_to(stage.entered);
    if (visit.rule != kNoRule) contribution.add_to(stage.by_rule[visit.rule]);
  }
  contribution.add_to(verdicts_[static_cast<unsigned>(trace.verdict)]);
  if (trace.cause != DropCause::None) contribution.add_to(drops_[static_cast<unsigned>(trace.cause)]);
  if (trace.unmatched) contribution.add_to(unmatched_);
}

void FlowCounters::rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept {
  const auto stage = stages_.find(&table);
  if (stage == stages_.end() || stage->second.by_rule.empty()) return;
  for (const RuleId id : ids) stage->second.by_rule.erase(id);
}

Traffic FlowCounters::read(const SumPointer& counted) const {
  if (!counted) return {};
  Traffic sum = counted->of_ended;
  for (const FlowSlot slot : counted->live_slots) sum += maps_.traffic(slot);
  return sum;
}

Traffic FlowCounters::rule_traffic(const RuleTable& table, RuleId id) const {
  const auto stage = stages_.find(&table);
  if (stage == stages_.end()) return {};
  const auto rule = stage->second.by_rule.find(id);
  return rule != stage->second.by_rule.end() ? read(rule->second) : Traffic();
}

Traffic FlowCounters::stage_traffic(const RuleTable& table) const {
  const auto stage = stages_.find(&table);
  return stage != stages_.end() ? read(stage->second.entered) : Traffic();
}

void FlowCounters::add_totals(PolicyTotals& totals) const {
  for (unsigned i = 0; i < kVerdictCount; ++i) totals.verdicts[i] += read(verdicts_[i]);
  for (unsigned i = 0; i < kDropCauses; ++i) totals.drops[i] += read(drops_[i]);
  totals.unmatched += read(unmatched_);
}

}  // namespace weir::flows
