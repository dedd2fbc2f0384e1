#pragma once

#include <array>
#include <atomic>

#include "weir/modules/challenge/moment.h"

namespace weir::challenge {

// Tells whether a rule has lately seen more than `above` SYNs within a second. A token bucket would let a
// flood that is only just over the rate go on for many seconds. Any number of workers may use it at once.
class Threshold {
 public:
  explicit Threshold(uint64_t above) : above_(above) {}

  // Counts these SYNs too.
  bool is_exceeded(unsigned syns, Moment now) noexcept {
    if (above_ == 0) return true;
    std::atomic<uint64_t>& own = slots_[now.tenths % slots_.size()];
    const auto with_these = [&](uint64_t slot) {
      return (slot >> 32 == now.tenths ? slot : uint64_t{now.tenths} << 32) + syns;
    };
    uint64_t seen = own.load(std::memory_order_relaxed);
    while (!own.compare_exchange_weak(seen, with_these(seen), std::memory_order_relaxed)) continue;

    uint64_t in_last_second = 0;
    for (const std::atomic<uint64_t>& each : slots_) {
      const uint64_t slot = each.load(std::memory_order_relaxed);
      if (now.tenths - static_cast<uint32_t>(slot >> 32) < 10) in_last_second += static_cast<uint32_t>(slot);
    }
    const uint32_t until = until_.load(std::memory_order_relaxed);
    if (in_last_second <= above_) return now.tenths < until;
    if (until < now.tenths + kHoldTenths) until_.store(now.tenths + kHoldTenths, std::memory_order_relaxed);
    return true;
  }

 private:
  // So that a rate close to `above` does not switch it on and off.
  static constexpr uint32_t kHoldTenths = 20;

  const uint64_t above_;
  std::atomic<uint32_t> until_ = 0;
  std::array<std::atomic<uint64_t>, 12> slots_{};  // a tenth of a second << 32 | its SYNs
};

}  // namespace weir::challenge
