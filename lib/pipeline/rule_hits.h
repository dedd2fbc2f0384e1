#pragma once

#include "weir/base/counter.h"
#include "weir/base/prefetch.h"
#include "weir/base/segmented_array.h"
#include "weir/cls/stage.h"

namespace weir {

// Counts packets that matched different rules, in two steps. Between them the counters come from memory. And
// where loads may not pass stores of unknown address, as in many virtual machines, no packet then waits for
// the search for the last one's counter. Belongs to one worker.
class RuleHits {
 public:
  void find(const SegmentedArray<TrafficCounter>& counters, const RuleId* rules,
            PacketMask packets) noexcept {
    const auto find_one = [&](size_t i) { prefetch_for_write(counter_[i] = &counters[rules[i]]); };
    if (packets == ~PacketMask{0}) {
#pragma GCC unroll 8
      for (size_t i = 0; i < kMaxBurst; ++i) find_one(i);
    } else {
      for (const unsigned i : Bits(packets)) find_one(i);
    }
  }

  void count(PacketMask packets, const uint32_t* lengths) const noexcept {
    if (packets != ~PacketMask{0}) {
      for (const unsigned i : Bits(packets)) counter_[i]->add(1, lengths[i]);
      return;
    }
    for (size_t at = 0; at < kMaxBurst; at += 4) {
      TrafficCounter* const four[] = {counter_[at], counter_[at + 1], counter_[at + 2], counter_[at + 3]};
#pragma GCC unroll 4
      for (size_t i = 0; i < 4; ++i) four[i]->add(1, lengths[at + i]);
    }
  }

 private:
  TrafficCounter* counter_[kMaxBurst];
};

}  // namespace weir
