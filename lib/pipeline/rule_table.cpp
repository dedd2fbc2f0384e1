#include "weir/pipeline/rule_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace weir {

RuleTable::RuleTable(std::unique_ptr<Stage> stage, StageKey key, unsigned workers, OutcomePool& pool)
    : stage_(std::move(stage)),
      key_(key),
      workers_(workers),
      pool_(pool),
      counters_(std::make_unique<StageCounters[]>(workers)) {}

RuleTable::~RuleTable() {
  classifier.reset();
  for (const RuleId id : free_ids_) outcomes_[id] = nullptr;
  for (RuleId id = 0; id < id_limit_; ++id) {
    memory_.release(records_[id]);
    memory_.release(left_[id]);
    if (outcomes_[id] != nullptr) pool_.release(outcomes_[id]);
  }
}

std::optional<StageRule> RuleTable::by_id(RuleId id) const {
  // Callers walk the ids one way or the other.
  constexpr RuleId kAhead = 8;
  prefetch_record(id + kAhead);
  prefetch_record(id - kAhead);
  const RuleRecord* const found = record(id);
  return found != nullptr ? std::optional(found->for_stage()) : std::nullopt;
}

RuleRecord* RuleTable::find(std::string_view name, uint32_t hash) const {
  return record(names_.find(hash, [&](RuleId id) { return records_[id]->name() == name; }));
}

std::vector<const RuleRecord*> RuleTable::in_order() const {
  std::vector<const RuleRecord*> all;
  all.reserve(size_);
  for (RuleId id = 0; id < id_limit_; ++id) {
    if (records_[id] != nullptr) all.push_back(records_[id]);
  }
  const auto wins = [](const RuleRecord* left, const RuleRecord* right) {
    return left->order < right->order;
  };
  if (!std::is_sorted(all.begin(), all.end(), wins)) std::sort(all.begin(), all.end(), wins);
  return all;
}

Traffic RuleTable::traffic(RuleId id) const {
  Traffic sum;
  for (unsigned worker = 0; worker < workers_; ++worker) sum += counters_[worker].by_rule[id].get();
  return sum;
}

Traffic RuleTable::entered() const {
  Traffic sum;
  for (unsigned worker = 0; worker < workers_; ++worker) sum += counters_[worker].entered.get();
  return sum;
}

std::optional<Traffic> RuleTable::policed(RuleId id) const {
  const Outcome& outcome = *outcomes_[id];
  if (!outcome.excess) return std::nullopt;
  Traffic sum;
  for (unsigned worker = 0; worker < workers_; ++worker) sum += outcome.excess[worker].traffic.get();
  return sum;
}

std::string_view RuleTable::name_of(RuleId id) const {
  if (const RuleRecord* const found = record(id)) return found->name();
  return id < id_limit_ && left_[id] != nullptr ? left_[id]->name() : std::string_view();
}

RuleId RuleTable::prefetch_id(uint32_t hash) const {
  const RuleId id = names_.find(hash, [](RuleId /*id*/) { return true; });
  if (id != kNoRule) weir::prefetch(&records_[id]);
  return id;
}

void RuleTable::prefetch_record(RuleId id) const {
  const auto* const bytes = reinterpret_cast<const char*>(record(id));
  if (bytes == nullptr) return;
  weir::prefetch(bytes);
  weir::prefetch(bytes + 2 * sizeof(RuleRecord));
}

void RuleTable::enrol(RuleRecord& record, Outcome* outcome) {
  shared_outcome_ = free_ids_.size() == id_limit_ || shared_outcome_ == outcome ? outcome : nullptr;
  names_.reserve(size_ + 1);
  if (free_ids_.empty()) {
    // Ids that wait for a grace period count too, hence the second limit.
    if (size_ >= kMaxRulesPerStage || id_limit_ == kNoRule) {
      throw InputError(fmt::format("a stage holds at most {} rules", kMaxRulesPerStage));
    }
    if (id_limit_ == records_.capacity()) {
      free_ids_.reserve(size_t{id_limit_} * 2 + 256);
      for (unsigned worker = 0; worker < workers_; ++worker) counters_[worker].by_rule.cover(id_limit_);
      outcomes_.cover(id_limit_);
      left_.cover(id_limit_);
      records_.cover(id_limit_);
    }
    free_ids_.push_back(id_limit_++);
  }
  stage_->admit(free_ids_.back(), record.match());
  record.id = free_ids_.back();
  free_ids_.pop_back();
  constexpr ptrdiff_t kAhead = 4;
  if (std::ssize(free_ids_) >= kAhead) {
    weir::prefetch(&outcomes_[free_ids_.end()[-kAhead]]);
    prefetch_for_write(&records_[free_ids_.end()[-kAhead]]);
  }
  // A free id keeps its last outcome. Writing takes the line from the workers' caches, so look first.
  if (outcomes_[record.id] != outcome) outcomes_[record.id] = outcome;
  ++outcome->users;
}

void RuleTable::prefetch_dismissal(RuleId id) const {
  weir::prefetch(&outcomes_[id]);
  weir::prefetch(&left_[id]);
  for (unsigned worker = 0; worker < workers_; ++worker) weir::prefetch(&counters_[worker].by_rule[id]);
}

void RuleTable::dismiss(RuleId id) noexcept {
  stage_->forget(id);
  memory_.release(std::exchange(left_[id], nullptr));
  pool_.release(outcomes_[id]);
  for (unsigned worker = 0; worker < workers_; ++worker) {
    // Writing would take the line from the worker's cache, so look first.
    TrafficCounter& counter = counters_[worker].by_rule[id];
    if (counter.get().packets != 0) counter = {};
  }
  free_ids_.push_back(id);
}

inline void RuleTable::tally(const RuleRecord& record, ptrdiff_t step) noexcept {
  size_ += step;
  rules_needing_connections_ += record.needs_connections ? step : 0;
  rules_going_on_ += record.goes_on ? step : 0;
  rules_unwrapping_ += record.unwraps ? step : 0;
  rules_jumping_ += record.jumps ? step : 0;
}

void RuleTable::relink(uint32_t hash, RuleRecord* old, RuleRecord* record) noexcept {
  if (old != nullptr) {
    names_.erase(hash, old->id);
    records_[old->id] = nullptr;
    tally(*old, -1);
  }
  if (record != nullptr) {
    names_.insert(hash, record->id);
    records_[record->id] = record;
    tally(*record, 1);
  }
}

}  // namespace weir
