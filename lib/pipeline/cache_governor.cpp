#include "weir/pipeline/cache_governor.h"

#include <algorithm>

namespace weir {
namespace {

// All in packets. A trial of a cache that does not pay is under 1% of the longest rest.
constexpr int64_t kWarmingPackets = 64 << 10;
constexpr int64_t kTimedPackets = 16 << 10;
constexpr int64_t kShortestRest = 512 << 10;
constexpr int64_t kLongestRest = 16 << 20;
constexpr uint64_t kTimingWindow = 2 << 10;

constexpr uint32_t kTrialsPerFullOne = 16;

}  // namespace

// The cheapest window counts, since an interrupt can only add time.
void CacheGovernor::add_time(unsigned packets, uint64_t ticks) noexcept {
  window_ticks_ += ticks;
  window_packets_ += packets;
  if (window_packets_ < kTimingWindow) return;
  uint64_t& least = least_cost_[phase_ == Phase::TimeWith ? 0 : 1];
  least = std::min(least, window_ticks_ * kTimingWindow / window_packets_);
  window_ticks_ = window_packets_ = 0;
}

void CacheGovernor::advance() noexcept {
  window_ticks_ = window_packets_ = 0;
  switch (phase_) {
    case Phase::Rest:
      phase_ = Phase::Warm;
      packets_left_ = kWarmingPackets;
      least_cost_[0] = UINT64_MAX;
      return;
    case Phase::Warm:
      phase_ = Phase::TimeWith;
      packets_left_ = kTimedPackets;
      return;
    case Phase::TimeWith:
      // Bursts without the cache are dear, so while it pays well their last cost serves for some time.
      if (pays_ && least_cost_[0] < least_cost_[1] - least_cost_[1] / 8 &&
          ++trials_spared_ % kTrialsPerFullOne != 0) {
        phase_ = Phase::Rest;
        packets_left_ = rest_;
        return;
      }
      phase_ = Phase::TimeWithout;
      packets_left_ = kTimedPackets;
      least_cost_[1] = UINT64_MAX;
      return;
    case Phase::TimeWithout:
      pays_ = least_cost_[0] < least_cost_[1];
      // A cache that is on is checked often, because a flood may make it a burden at any time.
      rest_ = pays_ ? kShortestRest : std::clamp(4 * rest_, kShortestRest, kLongestRest);
      phase_ = Phase::Rest;
      packets_left_ = rest_;
      return;
  }
}

}  // namespace weir
