#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <ctime>

#include "weir/modules/conntrack/progress.h"
#include "weir/modules/conntrack/traits.h"

namespace weir::conntrack {

// Tenths of a second, which last for 13 years. A busy connection's entry is written once in each.
using Tick = uint32_t;
inline constexpr Tick kTicksInSecond = 10;

inline Tick tick_of(uint64_t nanoseconds) noexcept {
  constexpr uint64_t kLast = UINT32_MAX - (kLongestTimeout.count() + 1) * kTicksInSecond;
  return static_cast<Tick>(std::min(nanoseconds / (1'000'000'000 / kTicksInSecond), kLast));
}

// The last tick in which a connection lives, if no other packet comes.
inline Tick expiry_of(const Settings& settings, const Tuple& tuple, Traits traits, Progress progress,
                      Tick now) noexcept {
  const bool translated = (traits & trait::kTranslated) != 0;
  uint32_t seconds = (translated ? settings.nat_seconds
                                 : settings.seconds)[static_cast<unsigned>(timeout_of(tuple, progress))];
  if (translated && (traits & trait::kQuestion) != 0) seconds = std::min(seconds, settings.query_seconds);
  return now + seconds * kTicksInSecond;
}

// The machine's time, until a capture brings its own. Any thread may use it.
class Clock {
 public:
  Tick now() const noexcept {
    if (const Tick latest = capture_.load(std::memory_order_relaxed); latest != kUnset) return latest;
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return tick_of(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  }
  void follow_capture(Tick latest) noexcept {
    if (capture_.load(std::memory_order_relaxed) != latest) capture_.store(latest, std::memory_order_relaxed);
  }
  bool follows_capture() const noexcept { return capture_.load(std::memory_order_relaxed) != kUnset; }
  void follow(const Clock& other) noexcept { follow_capture(other.capture_.load(std::memory_order_relaxed)); }

 private:
  static constexpr Tick kUnset = UINT32_MAX;
  std::atomic<Tick> capture_ = kUnset;
};

}  // namespace weir::conntrack
