// The tier's counters, and why a rule is not in it.
#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/modules/conntrack/tracking.h"
#include "weir/pipeline/rule_table.h"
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
  totals.unmatched += retired_.unmatched;
  for_each_version([&](const PlanVersion& version) {
    totals.early += version.dropped();
    totals.unmatched += version.unmatched();
  });
  totals.verdicts[static_cast<unsigned>(Verdict::Drop)] += totals.early;
}

std::string Tier::explain_no_slot(size_t stage, uint32_t slot_or_reason) const {
  if (slot_or_reason == kNoQueue) return "its stage sees no queue that has XDP";
  if (slot_or_reason == kTooComplex) return "its match has too many values or sets";
  if (slot_or_reason == kTooManyShapes) return "the rules before it have too many different shapes";
  if (slot_or_reason == kFull) return "the kernel's tables are full";
  if (slot_or_reason == kBehind) {
    const RuleMapping::Blocker blocker = current_->mapping().stages[stage].blocker;
    const std::string name = quote_for_message(policy_.layout().stages[blocker.stage].name);
    if (blocker.id == kNoRule) return fmt::format("it is behind stage {}, which XDP cannot read", name);
    if (!current_->has_left(blocker.stage, blocker.id)) {
      return fmt::format("it is behind rule {} of stage {}, which XDP cannot see past",
                         quote_for_message(policy_.table(blocker.stage).record(blocker.id)->name()), name);
    }
  }
  if (!failure_.empty()) return "the kernel's tables could not be made: " + failure_;
  return is_settled() ? "its stage has too many rules" : "it is being copied there";
}

std::optional<Placement> Tier::placement(size_t stage, RuleId id) const {
  const Layout& layout = policy_.layout();
  const bool is_default = stage == layout.stages.size();
  const Treatment& treatment = is_default ? layout.unmatched : policy_.table(stage).outcomes()[id]->treatment;
  if (treatment.verdict != Treatment::Kind::Drop) return std::nullopt;

  Placement placement;
  if (is_default) {
    PolicyTotals totals;
    add_totals(totals);
    placement.dropped_there = totals.unmatched;
  } else {
    placement.dropped_there = rule_traffic(policy_.table(stage), id);
  }
  const uint32_t slot_or_reason =
      current_ && !current_->is_void() ? current_->slot_of(stage, is_default ? 0 : id) : kUnplanned;
  if (!layout.early_drop) {
    placement.why_not = "`early_drop` is off";
  } else if (!is_default && layout.stages[stage].monitor) {
    placement.why_not = "its stage only monitors";
  } else if (!is_default && !is_readable(layout.stages[stage])) {
    placement.why_not = fmt::format("it is a {} rule", layout.stages[stage].type->name());
  } else if (!only_drops(treatment)) {
    placement.why_not = "it has actions other than one `sample`";
  } else if (!is_default && reads_notes(policy_.table(stage).by_id(id)->match)) {
    placement.why_not = "it matches on a mark, a tunnel's key or a connection";
  } else if (stage >= policy_.part<conntrack::Tracking>().first_stage()) {
    placement.why_not =
        "connections are tracked from stage " +
        quote_for_message(layout.stages[policy_.part<conntrack::Tracking>().first_stage()].name) + " on";
  } else if (slot_or_reason < kUnplanned && rank_of_drop(slot_or_reason) < current_->limit()) {
    placement.in_kernel = true;
  } else {
    placement.why_not = explain_no_slot(stage, slot_or_reason);
  }
  return placement;
}

}  // namespace weir::tier
