#include "weir/xdp/tier/plan_version.h"

#include <algorithm>

#include "weir/pipeline/rule_table.h"

namespace weir::tier {
namespace {

Verdict verdict_of(const Slot& slot) {
  return slot.effect.action == XdpAction::Pass ? Verdict::Pass : Verdict::Drop;
}

}  // namespace

PlanVersion::PlanVersion(const Policy& policy, const PolicyCopy& copy, unsigned side)
    : side_(side),
      beside_workers_(policy.layout().early_drop),
      stale_from_{copy.stages.size() + 1},
      sets_(copy.sets) {
  for (const StageCopy& stage : copy.stages) {
    const RuleTable* const table = &policy.table(stages_.size());
    places_.emplace(table, stages_.size());
    stages_.push_back({table, stage.spec.name, std::vector<bool>(stage.id_limit)});
  }
  stages_.push_back({.left = {false}});
}

void PlanVersion::fill(RuleMapping mapping, std::unique_ptr<LoadedPlan> loaded) {
  mapping_ = std::move(mapping);
  loaded_ = std::move(loaded);
  valid_end_ = mapping_.end();
  invalidate(mapping_.rank_at(stale_from_));
  for (const PendingChange& change : std::exchange(unlogged_, {})) log_change(change.match, change.position);
  if (log_overflows_) loaded_->overflow_log();
  for (const PendingChange& change : pending_) load_pending(change);
}

Enforcement PlanVersion::enforcement() const {
  return {side_, beside_workers_ ? std::min(valid_end_, mapping_.deciding_end) : 0, sampling_,
          !pending_.empty()};
}

void PlanVersion::invalidate(PlanRank from) noexcept {
  if (from < valid_end_) loaded_->invalidate(valid_end_ = from);
}

void PlanVersion::add_pending(const PendingChange& change) noexcept {
  try {
    pending_.push_back(change);
  } catch (const std::bad_alloc&) {
    return mark_stale({});
  }
  if (loaded_) load_pending(change);
}

void PlanVersion::load_pending(const PendingChange& change) noexcept {
  const PlanRank from = mapping_.rank_at(change.position);
  try {
    loaded_->add_pending(change.match, from, change.tightens);
  } catch (const std::exception&) {
    invalidate(from);
  }
}

std::optional<size_t> PlanVersion::find_stage(const RuleTable& table) const {
  const auto found = places_.find(&table);
  return found != places_.end() ? std::optional(found->second) : std::nullopt;
}

bool PlanVersion::has_left(size_t stage, RuleId id) const {
  return id >= stages_[stage].left.size() || stages_[stage].left[id];
}

uint32_t PlanVersion::slot_of(size_t stage, RuleId id) const {
  return !loaded_ || has_left(stage, id) ? kUnplanned : mapping_.stages[stage].slot_of_rule[id];
}

void PlanVersion::mark_stale(RulePosition from) noexcept {
  if (from >= stale_from_) return;
  stale_from_ = from;
  invalidate(mapping_.rank_at(from));
}

void PlanVersion::log_change(ByteView match, RulePosition position) noexcept {
  constexpr size_t kMostUnlogged = 2048;  // more would not fit the kernel's log
  if (log_overflows_) return;
  try {
    if (!loaded_) unlogged_.push_back({Bytes(match), position});
    log_overflows_ =
        loaded_ ? !loaded_->log_change(match, mapping_.rank_at(position)) : unlogged_.size() > kMostUnlogged;
  } catch (const std::bad_alloc&) {
    log_overflows_ = true;
  }
}

bool PlanVersion::patch(const PlanSets::Changes& changes) {
  const auto is_negated = [&](const auto& change) { return mapping_.sets.uses.at(change.first).negated; };
  return std::ranges::none_of(changes, is_negated) && loaded_->patch(mapping_.sets.patches(changes, sets_));
}

void PlanVersion::rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept {
  const std::optional<size_t> stage = find_stage(table);
  if (!stage) return;
  std::vector<bool>& left = stages_[*stage].left;
  for (const RuleId id : ids) {
    if (id < left.size()) left[id] = true;
  }
}

void PlanVersion::stage_left(const RuleTable& table) noexcept {
  const std::optional<size_t> stage = find_stage(table);
  if (!stage) return;
  stages_[*stage] = {};
  places_.erase(&table);
}

Traffic PlanVersion::rule_traffic(size_t stage, RuleId id) const {
  const uint32_t slot = slot_of(stage, id);
  return slot < kUnplanned ? loaded_->counted_by(slot) : Traffic();
}

Traffic PlanVersion::sum_groups(size_t queue_class, size_t from_stage, bool passed) const {
  Traffic sum;
  for (size_t group = 0; group < mapping_.stage_of_group.size(); ++group) {
    if (mapping_.stage_of_group[group] >= from_stage) sum += loaded_->decided_in(queue_class, group, passed);
  }
  return sum;
}

Traffic PlanVersion::entered(size_t stage) const {
  Traffic sum;
  if (!loaded_) return sum;
  // Read first, since the program counts these last.
  Traffic jumped;
  for (const uint32_t slot : mapping_.stages[stage].jumps_over) jumped += loaded_->counted_by(slot);
  for (const size_t queue_class : mapping_.stages[stage].queue_classes) {
    for (const bool passed : {false, true}) sum += sum_groups(queue_class, stage, passed);
  }
  sum.packets -= jumped.packets;
  sum.bytes -= jumped.bytes;
  return sum;
}

Traffic PlanVersion::decided(bool passed) const {
  Traffic sum;
  if (!loaded_) return sum;
  for (const size_t queue_class : mapping_.stages.back().queue_classes)
    sum += sum_groups(queue_class, 0, passed);  // `default` has them all
  return sum;
}

PlanVersion::SlotCounts PlanVersion::count_slots() const {
  SlotCounts counts;
  for (uint32_t slot = 0; slot < mapping_.slots.size(); ++slot) {
    if (const Traffic traffic = loaded_->counted_by(slot); traffic.packets != 0)
      counts.emplace_back(slot, traffic);
  }
  return counts;
}

void PlanVersion::add_counts_to(RetiredCounters& retired, const SlotCounts& counts) const {
  std::vector<RetiredCounters::Stage*> totals(stages_.size());
  for (const auto& [table, stage] : places_) totals[stage] = &retired.stages[table];
  std::vector<std::pair<Traffic*, Traffic>> additions;
  for (const auto& [index, traffic] : counts) {
    const Slot& slot = mapping_.slots[index];
    RetiredCounters::Stage* const counted = totals[slot.position.stage];
    if (counted == nullptr || has_left(slot.position.stage, slot.id)) continue;
    counted->by_rule.resize(std::max(counted->by_rule.size(), stages_[slot.position.stage].left.size()));
    additions.emplace_back(&counted->by_rule[slot.id], traffic);
  }
  // Nothing below can fail.
  for (const auto& [sum, traffic] : additions) *sum += traffic;
  for (const auto& [table, stage] : places_) totals[stage]->entered += entered(stage);
  retired.dropped += decided(false);
  retired.passed += decided(true);
  retired.unmatched += unmatched();
}

std::optional<std::string_view> PlanVersion::rule_name(const Slot& slot) const {
  if (has_left(slot.position.stage, slot.id)) return std::nullopt;
  const RuleTable* const table = stages_[slot.position.stage].table;
  const RuleRecord* const record = table != nullptr ? table->record(slot.id) : nullptr;
  return record != nullptr ? record->name() : "";
}

void PlanVersion::set_rates(const EarlySamples& samples) {
  // Asking for each rule by name keeps one rule's flood out of a capture of another, but takes time.
  constexpr size_t kMostAskedByName = 16384;
  const bool by_name = mapping_.slots.size() <= kMostAskedByName;
  const bool was_tapped = std::exchange(sampling_, false) || diverting_;
  diverting_ = false;
  if (!was_tapped && !samples.is_listening()) return;
  // Sampling by what a rule goes on from is a worker's job. So for such a rule, any answer but 0 diverts.
  const auto ask = [&](const Slot& slot, std::string_view stage, std::string_view rule) -> uint32_t {
    if (!slot.effect.decides()) return samples.singles_out(stage, rule, slot.own_rate) ? 1 : 0;
    return samples.one_in(stage, rule, verdict_of(slot), slot.own_rate);
  };
  std::map<std::pair<XdpAction, uint32_t>, uint32_t> for_any_rule;  // by action and own rate
  for (uint32_t index = 0; index < mapping_.slots.size(); ++index) {
    const Slot& slot = mapping_.slots[index];
    if (!slot.effect.is_in_xdp()) continue;
    const auto [known, is_new] = for_any_rule.try_emplace({slot.effect.action, slot.own_rate});
    if (is_new) known->second = ask(slot, "", "");
    uint32_t answer = known->second;
    if (answer != 0 && by_name) {
      const std::optional<std::string_view> name = rule_name(slot);
      answer = name ? ask(slot, stages_[slot.position.stage].name, *name) : 0;
    }
    slot.effect.decides() ? loaded_->sample(index, answer) : loaded_->divert(index, answer != 0);
    (slot.effect.decides() ? sampling_ : diverting_) |= answer != 0;
  }
}

bool PlanVersion::offer(const PlanSample& sample, EarlySamples& samples) const {
  if (std::max(sample.slot, sample.monitor.value_or(0)) >= mapping_.slots.size()) return false;
  const Slot& slot = mapping_.slots[sample.slot];
  const std::optional<std::string_view> name = rule_name(slot);
  if (!name) return false;
  EarlySample early{sample.frame,  sample.wire_length, stages_[slot.position.stage].name,
                    *name,         verdict_of(slot),   sample.port,
                    sample.one_in, slot.own_rate};
  const Slot& monitor = mapping_.slots[sample.monitor.value_or(0)];
  if (const std::optional<std::string_view> monitor_name = rule_name(monitor)) {
    const Stage& stage = stages_[monitor.position.stage];
    early.monitor = {stage.name, *monitor_name, &stage.table->outcomes()[monitor.id]->treatment};
  }
  samples.offer(early);
  return true;
}

bool PlanVersion::describe(uint32_t slot, StreamSample& sample) const noexcept {
  if (slot >= mapping_.slots.size()) return false;
  const Slot& rule = mapping_.slots[slot];
  sample.verdict = verdict_of(rule);
  const Stage& stage = stages_[rule.position.stage];
  sample.stage = stage.name;
  if (stage.table != nullptr && !has_left(rule.position.stage, rule.id))
    sample.rule = stage.table->name_of(rule.id);
  return true;
}

}  // namespace weir::tier
