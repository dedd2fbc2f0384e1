// One plan, from when the policy is copied for it until its last counts are in RetiredCounters. Writer
// thread only.
#pragma once

#include <unordered_map>
#include <utility>

#include "weir/modules/sampling/sample_stream.h"
#include "weir/pipeline/early_samples.h"
#include "weir/xdp/tier/planner.h"

namespace weir::tier {

// What plans that are gone have counted.
struct RetiredCounters {
  struct Stage {
    Traffic entered;
    std::vector<Traffic> by_rule;
  };
  std::unordered_map<const RuleTable*, Stage> stages;
  Traffic dropped;
  Traffic passed;
  Traffic unmatched;
};

// A change that the plan does not have.
struct PendingChange {
  Bytes match;            // which every packet meets that the change may touch
  RulePosition position;  // of the rule, or of the first that reads the set
  bool tightens = true;   // it may forbid a packet that the plan passes
};

class PlanVersion {
 public:
  using SlotCounts = std::vector<std::pair<uint32_t, Traffic>>;

  // It decides nothing until `fill`. The copy must have just begun.
  PlanVersion(const Policy& policy, const PolicyCopy& copy, unsigned side);
  void fill(RuleMapping mapping, std::unique_ptr<LoadedPlan> loaded);

  unsigned side() const { return side_; }
  Enforcement enforcement() const;
  PlanRank valid_end() const { return valid_end_; }  // entries from this rank on are stale
  bool is_void() const { return stale_from_ == RulePosition(); }
  bool is_sampling() const { return sampling_; }

  // Stages go by the place that they had when the copy began. A stage or a rule has left once a commit has
  // removed it.
  std::optional<size_t> find_stage(const RuleTable& table) const;
  const RuleTable* table(size_t stage) const { return stages_[stage].table; }  // null once it has left
  bool has_left(size_t stage, RuleId id) const;
  uint32_t slot_of(size_t stage, RuleId id) const;  // or a NoSlot
  const RuleMapping& mapping() const { return mapping_; }

  // Whether a change of the rule there could matter to an entry that is not stale yet.
  bool reaches(RulePosition position) const { return position < stale_from_; }
  size_t pending_count() const { return pending_.size(); }
  void add_pending(const PendingChange& change) noexcept;
  // For one that is exempted and tightens.
  void log_change(ByteView match, RulePosition position) noexcept;
  bool has_logged_all() const { return !log_overflows_; }
  void mark_stale(RulePosition from) noexcept;

  // These two are for a version that is filled. The first takes note of the sets as they are `now`, and
  // returns them as it had them.
  sets::Catalog exchange_sets(sets::Catalog now) { return std::exchange(sets_, std::move(now)); }
  bool patch(const PlanSets::Changes& changes);  // false if it cannot

  void rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept;
  void stage_left(const RuleTable& table) noexcept;

  Traffic rule_traffic(size_t stage, RuleId id) const;
  Traffic entered(size_t stage) const;  // whether decided there or later
  Traffic decided(bool passed) const;
  Traffic unmatched() const { return rule_traffic(stages_.size() - 1, 0); }

  // Slow, so another thread may call it.
  SlotCounts count_slots() const;
  // Adds all of the counts, or throws and adds none.
  void add_counts_to(RetiredCounters& retired, const SlotCounts& counts) const;

  void set_rates(const EarlySamples& samples);
  // False if its rule has left.
  bool offer(const PlanSample& sample, EarlySamples& samples) const;
  // Fills in the verdict, and the rule unless it has left. False if there is no such slot.
  bool describe(uint32_t slot, StreamSample& sample) const noexcept;

 private:
  struct Stage {
    const RuleTable* table = nullptr;
    std::string name;
    std::vector<bool> left;  // by id
  };
  Traffic sum_groups(size_t queue_class, size_t from_stage, bool passed) const;
  std::optional<std::string_view> rule_name(const Slot& slot) const;
  void load_pending(const PendingChange& change) noexcept;
  void invalidate(PlanRank from) noexcept;

  const unsigned side_;
  const bool beside_workers_;  // otherwise it only stands in for them
  std::vector<Stage> stages_;  // the last is `default`
  std::unordered_map<const RuleTable*, size_t> places_;
  RulePosition stale_from_;
  sets::Catalog sets_;
  std::vector<PendingChange> pending_;
  std::vector<PendingChange> unlogged_;  // until it is filled
  bool log_overflows_ = false;
  RuleMapping mapping_;
  std::unique_ptr<LoadedPlan> loaded_;  // null until it is filled
  PlanRank valid_end_ = 0;
  bool sampling_ = false;
  bool diverting_ = false;
};

}  // namespace weir::tier
