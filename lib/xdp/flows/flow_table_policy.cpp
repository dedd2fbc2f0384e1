// What the policy tells the flow table, and asks of it.
#include "weir/xdp/flows/flow_table.h"

namespace weir::flows {

void FlowTable::layout_will_change() noexcept {
  void_entries();
  tier_.layout_will_change();
}

void FlowTable::rules_will_change(const RuleTable& table, const StageUpdate& update) noexcept {
  if (!update.added.empty() || !update.removed.empty()) void_entries();
  tier_.rules_will_change(table, update);
}

void FlowTable::sets_will_change(const sets::Catalog& before, const sets::Catalog& after) noexcept {
  if (before != after) void_entries();
  tier_.sets_will_change(before, after);
}

void FlowTable::tap_will_open() noexcept {
  void_entries();
  tier_.tap_will_open();
}

void FlowTable::connections_flushed() noexcept {
  void_entries();
  tier_.connections_flushed();
}

void FlowTable::rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept {
  counters_.rules_left(table, ids);
  tier_.rules_left(table, ids);
}

void FlowTable::stage_left(const RuleTable& table) noexcept {
  counters_.stage_left(table);
  tier_.stage_left(table);
}

Traffic FlowTable::rule_traffic(const RuleTable& table, RuleId id) const {
  return tier_.rule_traffic(table, id) += counters_.rule_traffic(table, id);
}

Traffic FlowTable::stage_traffic(const RuleTable& table) const {
  return tier_.stage_traffic(table) += counters_.stage_traffic(table);
}

void FlowTable::add_totals(PolicyTotals& totals) const {
  tier_.add_totals(totals);
  counters_.add_totals(totals);
}

std::optional<FlowReport> FlowTable::flow_report() const {
  FlowReport report = report_;
  report.active = is_active();
  report.capacity = WEIR_FLOW_SLOTS;
  for (unsigned i = 0; i < kVerdictCount; ++i) report.verdicts[i] = counters_.verdict_traffic(i);
  return report;
}

}  // namespace weir::flows
