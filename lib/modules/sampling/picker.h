// A worker's part in sampling. Before a burst enters the stages, it draws the candidates at the highest rate
// that any tap needs, by skipping ahead, so the other packets cost nothing. It follows those through the
// stages, and each tap then thins them to its own rate.
#pragma once

#include "weir/modules/sampling/tap_plan.h"
#include "weir/pipeline/dice.h"
#include "weir/pipeline/snapshot.h"

namespace weir {

// Belongs to one worker. Each mask that it is given holds only candidates.
class Picker {
 public:
  explicit Picker(unsigned worker);

  // Returns the burst's candidates. The snapshot has taps.
  PacketMask begin(const Snapshot& snapshot, const Burst& burst) noexcept {
    if (snapshot.taps->one_in != one_in_ || gap_ < burst.size) return draw(snapshot, burst);
    gap_ -= burst.size;
    return 0;
  }

  void matched(size_t stage, PacketMask packets, const Matches& found) noexcept;
  void refused(size_t stage, PacketMask packets, const Drops& drops) noexcept;
  void malformed(unsigned packet, Malformed cause) noexcept;
  void undecided(PacketMask packets) noexcept;  // no rule gave them their verdict

  // Once the candidates have their verdicts, and before the worker lets go of the snapshot.
  void finish(const Burst& burst, PacketMask packets, const uint32_t* received_lengths) noexcept;

 private:
  struct Choice {
    PacketMask packets;  // that matched a rule which the tap asks for
    RuleHit via[kMaxBurst];
    uint32_t weight[kMaxBurst];
  };

  PacketMask draw(const Snapshot& snapshot, const Burst& burst) noexcept;

  const unsigned worker_;
  uint32_t one_in_ = 0;
  uint64_t gap_ = 0;
  Dice dice_;

  // For the burst in hand.
  const Snapshot* snapshot_ = nullptr;
  RuleHit decider_[kMaxBurst];
  RuleHit monitor_[kMaxBurst];
  Malformed malformed_[kMaxBurst] = {};
  Choice choices_[kMaxTaps] = {};
};

}  // namespace weir
