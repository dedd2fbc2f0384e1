#pragma once

#include <atomic>
#include <vector>

#include "weir/base/zeroed_block.h"
#include "weir/packet/burst.h"

namespace weir::fragments {

// Brings the fragments of a datagram to one worker: the first that saw one. Most cards do that by themselves,
// and then nothing is handed over. Any worker may use it, and none waits for another.
class Exchange {
 public:
  struct Letter {
    uint64_t turn;  // twice the lap in which it is free, plus one once it has been written
    uint64_t serial;
    uint32_t length;
    uint32_t wire_length;
    uint32_t ends;
    uint16_t queue;
    PortIndex port;
    alignas(64) uint8_t frame[4032];
  };

  explicit Exchange(unsigned workers) : inboxes_(workers > 1 ? workers : 0) {}
  bool is_needed() const noexcept { return !inboxes_.empty(); }

  // The datagram's worker, which is `asking` if it has none yet. A claim lasts until three more have come in
  // its set.
  unsigned claim(uint64_t datagram, unsigned asking) noexcept;

  // False if that worker's inbox is full, or the frame is too long.
  bool hand_over(const Burst& burst, unsigned i, uint32_t ends, unsigned to) noexcept;

  // Only for that worker. A letter stays until it is taken.
  const Letter* peek(unsigned worker) const noexcept;
  void take(unsigned worker) noexcept;

  static constexpr size_t kLetters = 256;

 private:
  // A set is one word, with the newest claim in its lowest bits. A claim is a mark above a worker's number.
  static constexpr size_t kSets = 1 << 15;
  static constexpr unsigned kWays = 3;
  static constexpr unsigned kClaimBits = 64 / kWays;
  static constexpr uint32_t kWorkerBits = 0x3ff;
  static constexpr uint32_t kMarkBits = ((1U << kClaimBits) - 1) & ~kWorkerBits;

  struct alignas(64) Inbox {
    Letter& at(uint64_t number) const noexcept {
      return reinterpret_cast<Letter*>(letters.data())[number % kLetters];
    }
    ZeroedBlock letters{kLetters * sizeof(Letter)};
    uint64_t taken = 0;
    alignas(64) std::atomic<uint64_t> begun = 0;
  };

  ZeroedBlock claims_{kSets * sizeof(uint64_t)};
  std::vector<Inbox> inboxes_;
};

}  // namespace weir::fragments
