#pragma once

#include "weir/pipeline/policy_state.h"

namespace weir {

// The next version of a policy while it is being made. It edits the writer's tables at once and keeps a
// journal; workers see nothing until publish, and destroying it unpublished undoes everything. Writer thread
// only.
class Draft {
 public:
  // Throws InputError if the layout, which may be null for the present one, is bad.
  Draft(PolicyState& state, const Layout* layout);
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  // Comes before apply.
  void replace_sets(const sets::Catalog& next);

  // Leaves out each bad change, and lists it.
  std::vector<ChangeError> apply(std::span<const Change> changes);

  // Has the stage make a new classifier even if no rule of it changes.
  void touch(size_t stage);

  // Throws InputError if a rule names a stage, or something of a module's, that the new layout lacks.
  void require_named_things() const;

  void publish();

 private:
  // `record` took the place of `old`. Either may be null.
  struct Step {
    Step(RuleRecord* from, RuleRecord* to, uint32_t name_hash, bool matters)
        : old(from), record(to), hash(name_hash), stage_must_know(matters) {}

    RuleRecord* old;
    RuleRecord* record;
    uint32_t hash;
    bool stage_must_know;

    bool keeps_id() const { return old != nullptr && record != nullptr && old->id == record->id; }
    bool gives_up_id() const { return old != nullptr && !keeps_id(); }
  };
  struct StageEdits {
    RuleTable* table;
    uint64_t next_sequence;
    std::vector<Step> journal;
    bool preparing = false;
  };

  void adopt(const Layout& layout);
  size_t require_stage(std::string_view name) const;
  Outcome* outcome_for(const Treatment* treatment);
  Outcome* own_outcome(const Outcome& like, const RuleSpec& rule, const RuleRecord* old,
                       const RuleTable& table);
  void apply_one(const Change& change, size_t stage, uint32_t hash);
  void put(const RuleSpec& rule, RuleRecord* old, uint32_t hash, StageEdits& edits);
  Retirement::Part prepare(StageEdits& edits);
  std::vector<CacheChain> plan_chains(std::span<const Retirement::Part> prepared) const;
  void clean_up_parts() const noexcept;
  static void undo(StageEdits& edits) noexcept;
  const std::vector<std::shared_ptr<RuleTable>>& tables() const {
    return new_layout_ ? new_tables_ : state_.tables;
  }

  PolicyState& state_;
  std::shared_ptr<const Routing> routing_;
  bool new_layout_ = false;
  std::optional<sets::Catalog> new_sets_;
  size_t replaced_set_bytes_ = 0;
  std::vector<std::shared_ptr<RuleTable>> new_tables_;
  std::vector<StageEdits> edits_;
  std::vector<uint16_t> edits_index_;                        // by stage: its place in edits_, plus one
  std::unordered_map<const Treatment*, Outcome*> outcomes_;  // each holds one use
  std::vector<Outcome*> own_outcomes_;                       // and so does each of these
  // Most batches have few treatments, and this is cheaper than the map.
  std::array<std::pair<const Treatment*, Outcome*>, 16> recent_outcomes_{};
};

}  // namespace weir
