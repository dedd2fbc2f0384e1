// The verdict `reject`: its action, and its share of a policy.
#pragma once

#include "weir/modules/reject/rejecter.h"

namespace weir {
class Policy;
}

namespace weir::reject {

const ActionType& reject_type();

// Writer thread only.
class Rejection final : public PolicyPart {
 public:
  explicit Rejection(Policy& policy) : policy_(policy) {}

  // The workers get a hook for as long as one of these is left.
  std::unique_ptr<Action> make_action();

  void plan(std::span<const std::shared_ptr<RuleTable>> tables, Snapshot& next) override;
  void add_counters(Report& stats, bool brief) override;
  std::string counters_text(size_t most_rows) override;
  void explain(const Notes& notes) override;

 private:
  uint64_t count(Answer answer) const;

  Policy& policy_;
  // One for each worker, and the last for trials. They are made with the first rule that rejects.
  std::shared_ptr<std::vector<Rejecter>> rejecters_;
  std::weak_ptr<const void> in_use_;  // each action holds it
};

}  // namespace weir::reject
