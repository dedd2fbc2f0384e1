#pragma once

#include <deque>

#include "weir/modules/fragments/follower.h"
#include "weir/pipeline/policy.h"

namespace weir::fragments {

// The module's share of a policy. Writer thread only.
class Following final : public PolicyPart {
 public:
  explicit Following(Policy& policy);
  ~Following() override;

  void plan(std::span<const std::shared_ptr<RuleTable>> tables, Snapshot& next) override;
  void add_counters(Report& stats, bool brief) override;
  std::string counters_text(size_t most_rows) override;
  void explain(const Notes& notes) override;
  void make_repeatable() override;

  uint64_t count(Fate fate) const;

 private:
  class Bystander;
  class Plan;

  KeyedHash hash_;
  Exchange exchange_;
  std::deque<Follower> followers_;    // by worker
  std::deque<Bystander> bystanders_;  // the same, and the last for trials
};

}  // namespace weir::fragments
