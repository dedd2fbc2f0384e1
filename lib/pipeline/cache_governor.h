#pragma once

#include <cstdint>

namespace weir {

// Decides whether a worker's flow cache pays, by timing bursts with it and without it now and then. A hit
// rate could not tell: what a hit saves depends on the rules and on the processor's own caches. Belongs to
// one worker.
class CacheGovernor {
 public:
  bool uses_cache() const noexcept { return phase_ == Phase::Rest ? pays_ : phase_ != Phase::TimeWithout; }
  // Seldom, once it is warm, so that a flood of new flows leaves most of the busy ones in place.
  bool admits() const noexcept { return (phase_ == Phase::Warm && !pays_) || bursts_ % 8 == 0; }
  bool is_timing() const noexcept { return phase_ >= Phase::TimeWith; }

  // After each burst. `ticks` counts only while is_timing.
  void record(unsigned packets, uint64_t ticks) noexcept {
    ++bursts_;
    if (is_timing()) add_time(packets, ticks);
    packets_left_ -= packets;
    if (packets_left_ <= 0) advance();
  }

 private:
  enum class Phase : uint8_t { Rest, Warm, TimeWith, TimeWithout };

  void add_time(unsigned packets, uint64_t ticks) noexcept;
  void advance() noexcept;

  Phase phase_ = Phase::Rest;
  bool pays_ = false;
  uint32_t bursts_ = 0;
  uint32_t trials_spared_ = 0;
  int64_t packets_left_ = 1;  // of the phase
  int64_t rest_ = 0;          // how long the last one was
  uint64_t window_packets_ = 0;
  uint64_t window_ticks_ = 0;
  uint64_t least_cost_[2] = {};  // with it and without
};

}  // namespace weir
