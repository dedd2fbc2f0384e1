#pragma once

#include <atomic>
#include <cstring>
#include <optional>
#include <span>

#include "weir/base/counter.h"
#include "weir/base/zeroed_block.h"
#include "weir/cls/stage.h"
#include "weir/packet/parser.h"
#include "weir/pipeline/action.h"

namespace weir {

struct Snapshot;

// A rule that a packet matched.
struct RuleHit {
  RuleId rule = kNoRule;
  uint16_t stage = 0;
  DropCause cause = DropCause::None;  // why the rule's action dropped the packet, or would have
  std::optional<Verdict> decided;     // what the stage chose itself, in place of the rule's verdict
  bool operator==(const RuleHit&) const = default;
};

// What a worker knows of a sample. Names are the writer's, so it looks them up, before `snapshot` is freed.
struct SampleRecord {
  const Snapshot* snapshot;
  uint64_t nanoseconds;  // Unix time for a tap; the stream has its own clock
  uint32_t length;       // of the bytes that follow
  uint32_t wire_length;
  uint32_t received_length;
  uint32_t weight;
  RuleHit decider;
  RuleHit via;
  PortIndex in_port;
  PortIndex out_port;
  Verdict verdict;
  Malformed malformed;
};

// Samples on their way from one worker to the writer. Neither ever waits for the other.
class SampleRing {
 public:
  SampleRing() : SampleRing(size_t{1} << 20) {}
  // `size` is a power of two.
  explicit SampleRing(size_t size) : size_(size), memory_(size + kLargest) {
    std::memset(memory_.data(), 0, memory_.size());  // so that the worker takes no page fault
  }

  // The worker's. If there is no room, it counts the sample as lost.
  bool make_room(uint32_t weight) noexcept {
    const uint64_t written = written_.load(std::memory_order_relaxed);
    if (written - known_read_ > size_ - kLargest) known_read_ = read_.load(std::memory_order_acquire);
    if (written - known_read_ <= size_ - kLargest) return true;
    lost_samples.add(1);
    lost_packets.add(weight);
    return false;
  }
  void push(const SampleRecord& record, const uint8_t* frame) noexcept {
    const uint64_t written = written_.load(std::memory_order_relaxed);
    std::byte* const place = memory_.data() + (written & (size_ - 1));
    std::memcpy(place, &record, sizeof record);
    std::memcpy(place + sizeof record, frame, record.length);
    written_.store(written + size_of(record), std::memory_order_release);
  }

  // The writer's. Calls `visit(record, frame)`, which must not throw, for all that was pushed before.
  template <class Visit>
  void drain(Visit visit) noexcept {
    const uint64_t end = written_.load(std::memory_order_acquire);
    for (uint64_t at = read_.load(std::memory_order_relaxed); at != end;) {
      const std::byte* const place = memory_.data() + (at & (size_ - 1));
      const auto record = load_unaligned<SampleRecord>(place);
      visit(record, std::span(reinterpret_cast<const uint8_t*>(place) + sizeof record, record.length));
      at += size_of(record);
    }
    read_.store(end, std::memory_order_release);
  }

 private:
  // A record that starts near the end runs on into this much spare memory, so none is split.
  static constexpr size_t kLargest = 65536 + 128;

  static size_t size_of(const SampleRecord& record) {
    return (sizeof record + record.length + 63) & ~size_t{63};
  }

  const size_t size_;
  ZeroedBlock memory_;
  alignas(64) std::atomic<uint64_t> read_ = 0;
  alignas(64) std::atomic<uint64_t> written_ = 0;
  uint64_t known_read_ = 0;

 public:
  Counter lost_samples;
  Counter lost_packets;
};

}  // namespace weir
