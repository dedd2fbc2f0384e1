#include "weir/xdp/flows/ledger.h"

namespace weir::flows {

Ledger::Posting::~Posting() {
  const Traffic last = maps_.traffic(slot_);
  for (const AccountPointer& account : accounts_) {
    account->closed += last;
    account->open.erase(slot_);
  }
}

void Ledger::Posting::add_to(AccountPointer& account) {
  if (!account) account = std::make_shared<Account>();
  accounts_.push_back(account);
  account->open.insert(slot_);
}

void Ledger::post(Posting& posting, const Journey& journey, const Policy& policy) {
  for (const Journey::Visit& visit : journey.visits) {
    StageAccounts& stage = stages_[&policy.table(visit.stage)];
    posting.add_to(stage.entered);
    if (visit.rule != kNoRule) posting.add_to(stage.by_rule[visit.rule]);
  }
  posting.add_to(verdicts_[static_cast<unsigned>(journey.verdict)]);
  if (journey.cause != DropCause::None) posting.add_to(drops_[static_cast<unsigned>(journey.cause)]);
  if (journey.unmatched) posting.add_to(unmatched_);
}

void Ledger::rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept {
  const auto stage = stages_.find(&table);
  if (stage == stages_.end() || stage->second.by_rule.empty()) return;
  for (const RuleId id : ids) stage->second.by_rule.erase(id);
}

Traffic Ledger::read(const AccountPointer& account) const {
  if (!account) return {};
  Traffic sum = account->closed;
  for (const FlowSlot slot : account->open) sum += maps_.traffic(slot);
  return sum;
}

Traffic Ledger::rule_traffic(const RuleTable& table, RuleId id) const {
  const auto stage = stages_.find(&table);
  if (stage == stages_.end()) return {};
  const auto rule = stage->second.by_rule.find(id);
  return rule != stage->second.by_rule.end() ? read(rule->second) : Traffic();
}

Traffic Ledger::stage_traffic(const RuleTable& table) const {
  const auto stage = stages_.find(&table);
  return stage != stages_.end() ? read(stage->second.entered) : Traffic();
}

void Ledger::add_totals(PolicyTotals& totals) const {
  for (unsigned i = 0; i < kVerdictCount; ++i) totals.verdicts[i] += read(verdicts_[i]);
  for (unsigned i = 0; i < kDropCauses; ++i) totals.drops[i] += read(drops_[i]);
  totals.unmatched += read(unmatched_);
}

}  // namespace weir::flows
