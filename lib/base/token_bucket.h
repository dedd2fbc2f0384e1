// A token bucket kept as one number, the time at which it will be full again. All workers share it, so the
// limit holds however the traffic is spread, and a bucket that refuses a packet is only read.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace weir {

// No bucket of a rule's takes longer than this to fill.
inline constexpr uint64_t kLongestBurstSeconds = 3600;

// Fine enough that a small frame at the highest rate costs about 80, and good for nine years.
using Ticks = uint64_t;
inline constexpr Ticks kTicksPerNanosecond = 64;
inline constexpr Ticks kTicksPerSecond = kTicksPerNanosecond * 1'000'000'000;

// Any number of threads may use it at once. All-zero bytes are a full bucket.
class TokenBucket {
 public:
  // Whether a bucket that is full at `full_at` can pay `cost`, and if so, pays. `depth` is the time that it
  // takes to fill. A full one pays for anything, or a frame larger than the burst could never pass.
  static bool pay(Ticks& full_at, Ticks now, Ticks cost, Ticks depth) noexcept {
    if (full_at > now && full_at + cost > now + depth) return false;
    full_at = std::max(full_at, now) + cost;
    return true;
  }

  // Calls `spend(Ticks& full_at)` until its change takes effect with no other thread's in between.
  template <class Spend>
  auto update(Spend spend) noexcept {
    for (Ticks seen = full_at();;) {
      Ticks next = seen;
      const auto result = spend(next);
      if (next == seen ||
          std::atomic_ref(full_at_).compare_exchange_weak(seen, next, std::memory_order_relaxed))
        return result;
    }
  }

  bool take(Ticks now, Ticks cost, Ticks depth) noexcept {
    return update([&](Ticks& time) { return pay(time, now, cost, depth); });
  }

  Ticks full_at() const noexcept { return __atomic_load_n(&full_at_, __ATOMIC_RELAXED); }
  void reset(Ticks time) noexcept { __atomic_store_n(&full_at_, time, __ATOMIC_RELAXED); }

 private:
  Ticks full_at_ = 0;
};

}  // namespace weir
