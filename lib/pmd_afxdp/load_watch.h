#pragma once

#include <cstdint>
#include <optional>
#include <utility>

namespace weir {

// Tells whether a port's workers are busy, from a look each second. Like WorkerWatch it counts looks and not
// time. For one thread.
class LoadWatch {
 public:
  static constexpr uint64_t kBusyPackets = 10'000;  // from one look to the next
  static constexpr unsigned kLooksUntilCalm = 5;

  // Takes how many packets the workers have received in all. Says whether they are busy, if that has changed.
  std::optional<bool> look(uint64_t received) {
    const uint64_t recent = received - std::exchange(received_, received);
    const bool was_busy = busy_for_ != 0;
    if (recent >= (was_busy ? kBusyPackets / 2 : kBusyPackets)) {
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
