#pragma once

#include "weir/modules/sampling/tap_plan.h"
#include "weir/packet/early_samples.h"
#include "weir/pipeline/dice.h"
#include "weir/pipeline/snapshot.h"

namespace weir {

// A policy's open taps. Writer thread only, but for what it has from EarlySamples.
class Sampler final : public EarlySamples {
 public:
  Sampler();

  bool is_active() const { return !taps_.empty(); }

  // Throws Error if too many are open. Workers learn of it with the next plan.
  void add(std::shared_ptr<Tap> tap);

  // Null if no tap is open. `sample_rate` is the lowest N of any `sample` action, or 0.
  std::unique_ptr<const TapPlan> plan(const Layout& layout,
                                      std::span<const std::shared_ptr<RuleTable>> tables,
                                      uint32_t sample_rate) const;

  // Moves what the workers have picked into the sinks. Call it before a snapshot or a rule's id is let go.
  void drain() noexcept;

  // Forgets closed taps, and keeps the others to their budgets. True until a new plan is in force.
  bool needs_plan() noexcept;
  void plan_published() noexcept { stale_ = false; }

  uint64_t generation() const override { return generation_; }
  uint32_t one_in(std::string_view stage, std::string_view rule, Verdict verdict,
                  uint32_t own_rate) const override;
  void offer(const EarlySample& early) override;
  void lose(uint64_t samples) override;

 private:
  mutable std::mutex mutex_;  // for changing taps_, and for other threads to read it; taken before a tap's
  std::vector<std::shared_ptr<Tap>> taps_;
  Dice dice_;
  std::atomic<uint64_t> generation_ = 0;
  bool stale_ = false;
};

}  // namespace weir
