#pragma once

#include <cstring>

#include "bench/measure.h"
#include "bench/pipeline/clash_workload.h"
#include "weir/base/zeroed_block.h"
#include "weir/packet/packet_io.h"

namespace weir::bench {

// A receive ring whose frames get their flow written in as they arrive. Every case reads a list of kMostFlows
// tuples, so one flow costs the ring as much as many do.
class MemoryRing final : public PacketIo {
 public:
  explicit MemoryRing(unsigned frame_size) : frame_size_(frame_size), memory_(kFrames * kStride) {
    const Bytes frame = clash_frame({}, frame_size);
    for (size_t i = 0; i < kFrames; ++i) std::memcpy(memory_.data() + i * kStride, frame.data(), frame_size);
  }

  // With `times`, notes how many microseconds each burst spends between the ports.
  void load(const std::vector<Tuple>& tuples, size_t laps, std::vector<double>* times = nullptr) {
    tuples_ = tuples.data();
    packets_left_ = laps * kMostFlows;
    times_ = times;
  }

  bool receive(Burst& burst) noexcept override {
    if (packets_left_ == 0) return false;
    packets_left_ -= kMaxBurst;
    const Tuple* const tuples = tuples_ + (kMostFlows - kMaxBurst - packets_left_ % kMostFlows);
    auto* frame = reinterpret_cast<uint8_t*>(memory_.data()) + packets_left_ % kFrames * kStride;
    const unsigned size = frame_size_;
    for (unsigned i = 0; i < kMaxBurst; ++i, frame += kStride) {
      std::memcpy(frame + kTupleOffset, &tuples[i], sizeof(Tuple));
      burst.set_frame(i, frame, size, size);
    }
    burst.size = kMaxBurst;
    if (times_ != nullptr) watch_ = {};
    return true;
  }

  void dispatch(Burst& /*burst*/) noexcept override {
    if (times_ != nullptr) times_->push_back(watch_.seconds() * 1e6);
  }

 private:
  static constexpr size_t kFrames = 256;
  static constexpr size_t kStride = 2048 + 64;

  unsigned frame_size_;
  ZeroedBlock memory_;
  const Tuple* tuples_ = nullptr;
  size_t packets_left_ = 0;
  std::vector<double>* times_ = nullptr;  // has room
  Stopwatch watch_;
};

}  // namespace weir::bench
