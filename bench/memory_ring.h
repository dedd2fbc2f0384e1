#pragma once

#include <cstring>

#include "bench/measure.h"
#include "bench/pipeline/clash_workload.h"
#include "weir/base/zeroed_block.h"
#include "weir/mempool/buffer_layout.h"
#include "weir/packet/burst.h"

namespace weir::bench {

// Buffers that lie as a zero-copy port's do, on a huge page.
class ModelBuffers {
 public:
  static constexpr size_t kCount = 256;

  ModelBuffers() {
    for (size_t i = 0; i < kCount; ++i) {
      frames_[i] = reinterpret_cast<uint8_t*>(memory_.data()) + BufferLayout::for_mtu().offset(i) +
                   BufferLayout::kBeforeFrame;
    }
  }
  uint8_t* frame(size_t buffer) const { return frames_[buffer]; }

 private:
  ZeroedBlock memory_{BufferLayout::kHugePage};
  uint8_t* frames_[kCount];
};

// A receive ring whose frames get their flow written in as they arrive. Every case reads a list of kMostFlows
// tuples, so one flow costs the ring as much as many do.
class MemoryRing {
 public:
  explicit MemoryRing(unsigned frame_size) : frame_size_(frame_size) {
    const Bytes frame = clash_frame({}, frame_size);
    for (size_t i = 0; i < ModelBuffers::kCount; ++i)
      std::memcpy(buffers_.frame(i), frame.data(), frame_size);
  }

  // With `times`, notes how many microseconds each burst spends between the ports.
  void load(const std::vector<Tuple>& tuples, size_t laps, std::vector<double>* times = nullptr) {
    tuples_ = tuples.data();
    packets_left_ = laps * kMostFlows;
    times_ = times;
  }

  bool receive(Burst& burst) noexcept {
    if (packets_left_ == 0) return false;
    packets_left_ -= kMaxBurst;
    const Tuple* const tuples = tuples_ + (kMostFlows - kMaxBurst - packets_left_ % kMostFlows);
    const size_t first = packets_left_ % ModelBuffers::kCount;
    const unsigned size = frame_size_;
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      uint8_t* const frame = buffers_.frame(first + i);
      std::memcpy(frame + kTupleOffset, &tuples[i], sizeof(Tuple));
      burst.set_frame(i, frame, size, size);
    }
    burst.size = kMaxBurst;
    if (times_ != nullptr) watch_ = {};
    return true;
  }

  void dispatch(Burst& /*burst*/) noexcept {
    if (times_ != nullptr) times_->push_back(watch_.seconds() * 1e6);
  }

 private:
  unsigned frame_size_;
  ModelBuffers buffers_;
  const Tuple* tuples_ = nullptr;
  size_t packets_left_ = 0;
  std::vector<double>* times_ = nullptr;  // has room
  Stopwatch watch_;
};

}  // namespace weir::bench
