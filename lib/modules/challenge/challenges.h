// The action `challenge_syn`, and its share of a policy.
#pragma once

#include <deque>

#include "weir/modules/challenge/challenger.h"

namespace weir {
class Policy;
}

namespace weir::challenge {

const ActionType& challenge_syn_type();

// Writer thread only.
class Challenges final : public PolicyPart {
 public:
  explicit Challenges(Policy& policy) : policy_(policy) {}

  // The workers get a hook, and every reset, for as long as one of these is left.
  std::unique_ptr<Action> make_action(uint64_t above);

  void plan(std::span<const std::shared_ptr<RuleTable>> tables, Snapshot& next) override;
  void commit() noexcept override;
  void clean_up() noexcept override { next_.reset(); }
  std::chrono::milliseconds maintain() noexcept override;
  void add_counters(Report& stats, bool brief) override;
  std::string counters_text(size_t most_rows) override;
  std::chrono::seconds longest_memory() const override;
  void make_repeatable() override;

 private:
  uint64_t count(Event event) const;

  Policy& policy_;
  std::weak_ptr<const void> in_use_;  // each action holds it
  bool hooked_ = false;
  bool repeatable_ = false;
  // These are made with the first rule, and stay, so that proofs outlast a rule that comes and goes.
  std::shared_ptr<std::deque<Challenger>> challengers_;  // by worker
  std::shared_ptr<Shared> shared_;
  std::shared_ptr<Shared> next_;  // of the commit in hand, if it has a hook
};

}  // namespace weir::challenge
