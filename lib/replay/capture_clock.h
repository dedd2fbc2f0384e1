#pragma once

#include <algorithm>
#include <optional>

#include "weir/base/token_bucket.h"
#include "weir/replay/capture.h"

namespace weir {

// Turns a capture's timestamps into the clock of a replay. It stands still while they go backwards, and skips
// most of a pause in which every rate limit has long recovered and every connection has expired. Belongs to
// one thread.
class CaptureClock {
 public:
  explicit CaptureClock(uint64_t longest_timeout_seconds = 0)
      : longest_pause_(2 * std::max(kLongestBurstSeconds, longest_timeout_seconds)) {}

  // Returns nanoseconds since the first frame.
  uint64_t advance_to(const CapturedFrame& frame) {
    constexpr uint64_t kSecond = 1'000'000'000;
    const Stamp stamp = Stamp{frame.seconds} * kSecond + frame.nanoseconds;
    const Stamp before = latest_.value_or(stamp);
    latest_ = std::max(before, stamp);
    return now_ += static_cast<uint64_t>(std::min(*latest_ - before, Stamp{longest_pause_} * kSecond));
  }
  uint64_t now() const { return now_; }

 private:
  using Stamp = unsigned __int128;
  uint64_t longest_pause_;  // in seconds
  std::optional<Stamp> latest_;
  uint64_t now_ = 0;
};

}  // namespace weir
