#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

namespace weir {

// Tells whether a port's workers are so busy that deferring interrupts pays: below that rate, a deferral
// would gather only a few packets and delay them all. Like WorkerWatch it counts looks and not time. For one
// thread.
class LoadWatch {
 public:
  static constexpr std::chrono::milliseconds kPeriod{100};
  static constexpr uint64_t kBusyPackets = 3000;  // from one look to the next
  static constexpr uint64_t kCalmPackets = 2000;
  static constexpr unsigned kLooksUntilCalm = 10;

  // Takes how many packets the workers have received in all. Says whether they are busy, if that has changed.
  std::optional<bool> look(uint64_t received) {
    const uint64_t recent = received - std::exchange(received_, received);
    const bool was_busy = busy_for_ != 0;
    if (recent >= (was_busy ? kCalmPackets : kBusyPackets)) {
      busy_for_ = kLooksUntilCalm;
    } else if (was_busy) {
      --busy_for_;
    }
    return was_busy == (busy_for_ != 0) ? std::nullopt : std::optional(!was_busy);
  }

 private:
  uint64_t received_ = 0;
  unsigned busy_for_ = 0;  // more looks
};

}  // namespace weir
