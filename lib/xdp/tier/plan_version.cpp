#include "weir/xdp/tier/plan_version.h"

#include <algorithm>

#include "weir/pipeline/rule_table.h"

namespace weir::tier {

PlanVersion::PlanVersion(const Policy& policy, const PolicyCopy& copy, unsigned side)
    : side_(side), stale_from_{copy.stages.size() + 1} {
  for (const StageCopy& stage : copy.stages) {
    const RuleTable* const table = &policy.table(stages_.size());
    places_.emplace(table, stages_.size());
    stages_.push_back({table, stage.spec.name, std::vector<bool>(stage.id_limit)});
  }
  stages_.push_back({.left = {false}});
}

void PlanVersion::fill(RuleMapping mapping, std::unique_ptr<LoadedDrops> loaded) {
  mapping_ = std::move(mapping);
  loaded_ = std::move(loaded);
  filled_ = true;
  limit_ = mapping_.rank_at(stale_from_);
  for (const std::string& name : std::exchange(stale_sets_, {})) mark_set_stale(name);
}

std::optional<size_t> PlanVersion::find_stage(const RuleTable& table) const {
  const auto found = places_.find(&table);
  return found != places_.end() ? std::optional(found->second) : std::nullopt;
}

bool PlanVersion::has_left(size_t stage, RuleId id) const {
  return id >= stages_[stage].left.size() || stages_[stage].left[id];
}

uint32_t PlanVersion::slot_of(size_t stage, RuleId id) const {
  return !filled_ || has_left(stage, id) ? kUnplanned : mapping_.stages[stage].slot_of_rule[id];
}

void PlanVersion::mark_stale(RulePosition from) noexcept {
  if (from >= stale_from_) return;
  stale_from_ = from;
  limit_ = std::min(limit_, mapping_.rank_at(from));
}

bool PlanVersion::may_depend_on_set(std::string_view name) const {
  if (!filled_) return !is_void();
  const auto first = mapping_.set_ranks.find(name);
  return first != mapping_.set_ranks.end() && first->second < limit_;
}

void PlanVersion::mark_set_stale(const std::string& name) noexcept {
  if (const auto first = mapping_.set_ranks.find(name); first != mapping_.set_ranks.end())
    limit_ = std::min(limit_, first->second);
  try {
    if (!filled_) stale_sets_.insert(name);
  } catch (const std::bad_alloc&) {
    mark_stale({});
  }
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
  return slot < kUnplanned ? loaded_->dropped_by(slot) : Traffic();
}

Traffic PlanVersion::sum_groups(size_t queue_class, size_t from_stage) const {
  Traffic sum;
  for (size_t group = 0; group < mapping_.stage_of_group.size(); ++group) {
    if (mapping_.stage_of_group[group] >= from_stage) sum += loaded_->dropped_in(queue_class, group);
  }
  return sum;
}

Traffic PlanVersion::entered(size_t stage) const {
  Traffic sum;
  if (!loaded_) return sum;
  for (const size_t queue_class : mapping_.stages[stage].queue_classes) sum += sum_groups(queue_class, stage);
  return sum;
}

Traffic PlanVersion::dropped() const {
  Traffic sum;
  if (!loaded_) return sum;
  for (const size_t queue_class : mapping_.stages.back().queue_classes)
    sum += sum_groups(queue_class, 0);  // `default` has them all
  return sum;
}

PlanVersion::SlotCounts PlanVersion::count_slots() const {
  SlotCounts counts;
  for (uint32_t slot = 0; slot < mapping_.slots.size(); ++slot) {
    if (const Traffic traffic = loaded_->dropped_by(slot); traffic.packets != 0)
      counts.emplace_back(slot, traffic);
  }
  return counts;
}

void PlanVersion::add_counts_to(RetiredCounters& retired, const SlotCounts& counts) const {
  std::vector<RetiredCounters::Stage*> totals(stages_.size());
  for (const auto& [table, stage] : places_) totals[stage] = &retired.stages[table];
  std::vector<std::pair<Traffic*, Traffic>> additions;
  for (const auto& [index, traffic] : counts) {
    const DropSlot& slot = mapping_.slots[index];
    RetiredCounters::Stage* const counted = totals[slot.position.stage];
    if (counted == nullptr || has_left(slot.position.stage, slot.id)) continue;
    counted->by_rule.resize(std::max(counted->by_rule.size(), stages_[slot.position.stage].left.size()));
    additions.emplace_back(&counted->by_rule[slot.id], traffic);
  }
  // Nothing below can fail.
  for (const auto& [sum, traffic] : additions) *sum += traffic;
  for (const auto& [table, stage] : places_) totals[stage]->entered += entered(stage);
  retired.dropped += dropped();
  retired.unmatched += unmatched();
}

std::optional<std::string_view> PlanVersion::rule_name(const DropSlot& slot) const {
  if (has_left(slot.position.stage, slot.id)) return std::nullopt;
  const RuleTable* const table = stages_[slot.position.stage].table;
  const RuleRecord* const record = table != nullptr ? table->record(slot.id) : nullptr;
  return record != nullptr ? record->name() : "";
}

void PlanVersion::set_rates(const EarlySamples& samples) {
  // Asking for each rule by name keeps one rule's flood out of a capture of another, but takes time.
  constexpr size_t kMostAskedByName = 16384;
  const bool by_name = mapping_.slots.size() <= kMostAskedByName;
  const bool was_sampling = std::exchange(sampling_, false);
  std::map<uint32_t, uint32_t> highest;  // by own rate
  for (uint32_t index = 0; index < mapping_.slots.size(); ++index) {
    const DropSlot& slot = mapping_.slots[index];
    const auto [known, is_new] = highest.try_emplace(slot.own_rate);
    if (is_new) known->second = samples.one_in("", "", Verdict::Drop, slot.own_rate);
    uint32_t one_in = known->second;
    if (one_in != 0 && by_name) {
      const std::optional<std::string_view> name = rule_name(slot);
      one_in =
          name ? samples.one_in(stages_[slot.position.stage].name, *name, Verdict::Drop, slot.own_rate) : 0;
    }
    if (one_in != 0 || was_sampling) loaded_->sample(index, one_in);
    sampling_ = sampling_ || one_in != 0;
  }
}

bool PlanVersion::offer(const DropSample& sample, EarlySamples& samples) const {
  if (sample.slot >= mapping_.slots.size()) return false;
  const DropSlot& slot = mapping_.slots[sample.slot];
  const std::optional<std::string_view> name = rule_name(slot);
  if (!name) return false;
  samples.offer({sample.frame, sample.wire_length, stages_[slot.position.stage].name, *name, Verdict::Drop,
                 sample.port, sample.one_in, slot.own_rate});
  return true;
}

}  // namespace weir::tier
