#pragma once

#include <chrono>
#include <vector>

#include "weir/base/counter.h"
#include "weir/packet/packet_io.h"

namespace weir::telemetry {

// How long one worker has spent on bursts that had packets, from asking for each to sending it on. It reads
// the processor's cycle counter once a poll, but skips most of the full bursts, when time is short.
class alignas(64) LoadMeter {
 public:
  template <PacketIo Ports>
  struct Metered {
    bool receive(Burst& burst) noexcept {
      const bool goes_on = ports.receive(burst);
      if (burst.size != 0) return goes_on;
      if (meter.untimed_ != 0) meter.note_busy();
      meter.mark_ = cycles();
      return goes_on;
    }
    void dispatch(Burst& burst) noexcept {
      ports.dispatch(burst);
      if (burst.size < kMaxBurst || ++meter.untimed_ == kMostUntimed) meter.note_busy();
    }

    LoadMeter& meter;
    Ports& ports;
  };

  // The worker's side: it uses what this returns in place of `ports`.
  template <PacketIo Ports>
  Metered<Ports> around(Ports& ports) noexcept {
    mark_ = cycles();
    return {*this, ports};
  }

  // For one other thread. Never falls.
  double busy_seconds() {
    const std::chrono::duration<double> age = std::chrono::steady_clock::now() - born_;
    const uint64_t busy = busy_.get();
    seconds_ +=
        static_cast<double>(busy - counted_) * age.count() / static_cast<double>(cycles() - born_cycles_);
    counted_ = busy;
    return seconds_;
  }

 private:
  static constexpr unsigned kMostUntimed = 16;

  static uint64_t cycles() noexcept { return __builtin_ia32_rdtsc(); }

  void note_busy() noexcept {
    const uint64_t now = cycles();
    busy_.add(now > mark_ ? now - mark_ : 0);  // a thread that has changed cores may see it step back
    mark_ = now;
    untimed_ = 0;
  }

  uint64_t mark_ = 0;
  unsigned untimed_ = 0;  // bursts since the mark
  Counter busy_;

  alignas(64) const std::chrono::steady_clock::time_point born_ = std::chrono::steady_clock::now();
  const uint64_t born_cycles_ = cycles();
  uint64_t counted_ = 0;
  double seconds_ = 0;
};

inline std::vector<double> busy_seconds(std::vector<LoadMeter>& meters) {
  std::vector<double> seconds;
  seconds.reserve(meters.size());
  for (LoadMeter& meter : meters) seconds.push_back(meter.busy_seconds());
  return seconds;
}

}  // namespace weir::telemetry
