// A worker's part in sampling. Before a burst enters the stages, it draws the candidates at the highest rate
// that any tap needs, by skipping ahead, so the other packets cost nothing. It follows those through the
// stages, and each tap then thins them to its own rate.
#pragma once

#include "weir/modules/sampling/sampling_random.h"
#include "weir/modules/sampling/tap_plan.h"
#include "weir/pipeline/snapshot.h"

namespace weir {

class alignas(64) WorkerSampler final : public BurstHook {
 public:
  explicit WorkerSampler(unsigned worker);

  // False if the burst has no candidate.
  bool begin(const TapPlan& plan, const Snapshot& snapshot, const Burst& burst) noexcept {
    if (plan.one_in != one_in_ || gap_ < burst.size) return draw(plan, snapshot, burst);
    gap_ -= burst.size;
    return false;
  }

  void parsed(PacketMask packets, PacketMask malformed, const Malformed* causes) noexcept override;
  void classified(size_t stage, PacketMask packets, PacketMask matched,
                  const Matches& found) noexcept override;
  void refused(size_t stage, const Drops& drops) noexcept override;
  void before_default(PacketMask packets, bool has_actions) noexcept override;
  void finished(const Burst& burst, const uint32_t* received_lengths) noexcept override;

 private:
  struct Choice {
    PacketMask packets;  // that matched a rule which the tap asks for
    RuleHit via[kMaxBurst];
    uint32_t weight[kMaxBurst];
  };

  bool draw(const TapPlan& plan, const Snapshot& snapshot, const Burst& burst) noexcept;
  void note_matches(size_t stage, PacketMask packets, const Matches& found) noexcept;
  void forget_rule(PacketMask packets) noexcept;

  const unsigned worker_;
  uint32_t one_in_ = 0;
  uint64_t gap_ = 0;
  SamplingRandom random_;

  // For the burst in hand.
  const TapPlan* plan_ = nullptr;
  const Snapshot* snapshot_ = nullptr;
  PacketMask candidates_ = 0;
  RuleHit decider_[kMaxBurst];
  RuleHit monitor_[kMaxBurst];
  Malformed malformed_[kMaxBurst] = {};
  Choice choices_[kMaxTaps] = {};
};

}  // namespace weir
