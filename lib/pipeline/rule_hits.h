#pragma once

#include "weir/base/prefetch.h"
#include "weir/pipeline/rule_table.h"

namespace weir {

// Counts packets that matched different rules, in two steps. Between them the counters of a large stage come
// from memory. Belongs to one worker.
class RuleHits {
 public:
  // `rules` must last until count().
  void find(const RuleCounters& counters, const RuleId (&rules)[kMaxBurst], PacketMask packets) noexcept {
    rules_ = rules;
    const bool are_near = (packets & packets_above(rules, RuleCounters::kFirstSegment - 1)) == 0;
    near_ = are_near ? counters.first_segment() : nullptr;
    if (are_near) return;
    const auto find_one = [&](size_t i) { prefetch_for_write(counter_[i] = &counters[rules[i]]); };
    if (packets == ~PacketMask{0}) {
#pragma GCC unroll 8
      for (size_t i = 0; i < kMaxBurst; ++i) find_one(i);
    } else {
      for (const unsigned i : Bits(packets)) find_one(i);
    }
  }

  void count(PacketMask packets, const uint32_t* lengths) const noexcept {
    if (near_ == nullptr) return add(packets, lengths, [this](size_t i) { return counter_[i]; });
    add(packets, lengths, [near = near_, rules = rules_](size_t i) { return near + rules[i]; });
  }

 private:
  // Four addresses at a time, since in many virtual machines no load may pass a store whose address is
  // unknown.
  template <class CounterOf>
  static void add(PacketMask packets, const uint32_t* lengths, CounterOf counter_of) noexcept {
    if (packets != ~PacketMask{0}) {
      for (const unsigned i : Bits(packets)) counter_of(i)->add(1, lengths[i]);
      return;
    }
    for (size_t at = 0; at < kMaxBurst; at += 4) {
      TrafficCounter* const four[] = {counter_of(at), counter_of(at + 1), counter_of(at + 2),
                                      counter_of(at + 3)};
#pragma GCC unroll 4
      for (size_t i = 0; i < 4; ++i) four[i]->add(1, lengths[at + i]);
    }
  }

  const RuleId* rules_ = nullptr;
  TrafficCounter* near_ = nullptr;  // the first segment, if it has all the counters
  TrafficCounter* counter_[kMaxBurst];
};

}  // namespace weir
