#pragma once

#include <cstring>

#include "weir/base/counter.h"
#include "weir/packet/burst.h"

namespace weir {

// Counts a burst's packets by the lengths that they arrived with. Belongs to one worker.
class BurstCounter {
 public:
  void begin(const Burst& burst) noexcept {
    lengths_ = burst.key.word[kWordLength];
    all_ = burst.all();
    all_bytes_ = burst.reframed ? sum_of(lengths_, burst.size) : burst.total_length;
  }

  void leave_out(PacketMask packets) noexcept {
    all_ &= ~packets;
    all_bytes_ -= bytes_of(packets);
  }

  // Comes before anything that may change a frame's length.
  void keep_lengths() noexcept {
    if (lengths_ == kept_) return;
    std::memcpy(kept_, lengths_, sizeof kept_);
    lengths_ = kept_;
  }

  const uint32_t* lengths() const noexcept { return lengths_; }

  Traffic traffic_of(PacketMask packets) const noexcept {
    return {static_cast<uint64_t>(std::popcount(packets)), packets == all_ ? all_bytes_ : bytes_of(packets)};
  }
  void count(TrafficCounter& counter, PacketMask packets) const noexcept {
    const Traffic traffic = traffic_of(packets);
    counter.add(traffic.packets, traffic.bytes);
  }

 private:
  uint64_t bytes_of(PacketMask packets) const noexcept {
    if (all_bytes_ <= UINT32_MAX) [[likely]]
      return sum_of_entries(lengths_, packets);
    uint64_t bytes = 0;
    for (const unsigned i : Bits(packets)) bytes += lengths_[i];
    return bytes;
  }

  const uint32_t* lengths_ = nullptr;
  PacketMask all_ = 0;
  uint64_t all_bytes_ = 0;
  uint32_t kept_[kMaxBurst] = {};
};

}  // namespace weir
