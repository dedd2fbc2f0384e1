#pragma once

#include "weir/base/counter.h"
#include "weir/base/segmented_array.h"
#include "weir/pipeline/name_index.h"
#include "weir/pipeline/outcome.h"
#include "weir/pipeline/record_pool.h"

namespace weir {

// The first segment is mapped by itself, so it takes memory only where it is used.
using RuleCounters = SegmentedArray<TrafficCounter, 8192>;

// One worker's counters for one stage.
struct alignas(64) StageCounters {
  TrafficCounter entered;
  RuleCounters by_rule;
};

// The rules of one stage by name and by id, with the stage that classifies for them. It belongs to the
// writer, but workers read outcomes() and add to their own counters().
class RuleTable final : public StageRules {
 public:
  RuleTable(std::unique_ptr<Stage> stage, StageKey key, unsigned workers, OutcomePool& pool);
  ~RuleTable() override;

  size_t size() const override { return size_; }
  RuleId id_limit() const override { return id_limit_; }
  std::optional<StageRule> by_id(RuleId id) const override;

  RuleRecord* record(RuleId id) const { return id < id_limit_ ? records_[id] : nullptr; }
  RuleRecord* find(std::string_view name, uint32_t hash) const;
  std::vector<const RuleRecord*> in_order() const;
  Traffic traffic(RuleId id) const;
  Traffic entered() const;
  std::optional<Traffic> policed(RuleId id) const;  // nothing if the rule has no `police`

  // Takes over the record of a rule that has left, since samples may name it until its id is dismissed.
  void keep(RuleRecord& left) noexcept { left_[left.id] = &left; }
  std::string_view name_of(RuleId id) const;

  // Three steps towards the rule with this name hash; each wants the one before to have had time.
  void prefetch_name(uint32_t hash) const { names_.prefetch(hash); }
  RuleId prefetch_id(uint32_t hash) const;
  void prefetch_record(RuleId id) const;

  // Gives the record an id that the stage has admitted, and makes room to link it. The id uses `outcome`.
  void enrol(RuleRecord& record, Outcome* outcome);
  // The reverse, once no worker can hold the id.
  void prefetch_dismissal(RuleId id) const;
  void dismiss(RuleId id) noexcept;

  // Puts `record` in the place of `old`. Either may be null. The table owns the records that are linked.
  void relink(uint32_t hash, RuleRecord* old, RuleRecord* record) noexcept;

  bool needs_connections() const { return rules_needing_connections_ != 0; }
  bool goes_on() const { return rules_going_on_ != 0; }
  bool unwraps() const { return rules_unwrapping_ != 0; }
  bool jumps() const { return rules_jumping_ != 0; }
  std::optional<LookupBound> bound() const;  // the stage's, for each look that `go_on` can take
  RecordPool& memory() { return memory_; }
  Stage& stage() const { return *stage_; }
  StageKey key() const { return key_; }
  const SegmentedArray<Outcome*>& outcomes() const { return outcomes_; }
  // Null unless all ids have had the same since there were none.
  const Outcome* only_outcome() const { return shared_outcome_; }
  StageCounters* counters() const { return counters_.get(); }

  std::unique_ptr<Classifier> classifier;  // the published one
  uint64_t next_sequence = kFirstRuntimeSequence;

 private:
  void tally(const RuleRecord& record, ptrdiff_t step) noexcept;

  std::unique_ptr<Stage> stage_;
  StageKey key_;
  unsigned workers_;
  OutcomePool& pool_;
  std::unique_ptr<StageCounters[]> counters_;
  alignas(64) SegmentedArray<Outcome*> outcomes_;
  alignas(64) SegmentedArray<RuleRecord*> records_;
  SegmentedArray<RuleRecord*> left_;
  RecordPool memory_;
  NameIndex names_;
  std::vector<RuleId> free_ids_;  // always has room for every id
  RuleId id_limit_ = 0;
  size_t size_ = 0;
  const Outcome* shared_outcome_ = nullptr;
  size_t rules_needing_connections_ = 0;
  size_t rules_going_on_ = 0;
  size_t rules_unwrapping_ = 0;
  size_t rules_jumping_ = 0;
};

}  // namespace weir
