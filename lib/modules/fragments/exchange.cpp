#include "weir/modules/fragments/exchange.h"

namespace weir::fragments {
namespace {

uint64_t free_turn(uint64_t number) { return number / Exchange::kLetters * 2; }

}  // namespace

unsigned Exchange::claim(uint64_t datagram, unsigned asking) noexcept {
  const std::atomic_ref set(reinterpret_cast<uint64_t*>(claims_.data())[datagram % kSets]);
  const uint32_t mark = std::max(static_cast<uint32_t>(datagram >> 32) & kMarkBits, kWorkerBits + 1);
  uint64_t seen = set.load(std::memory_order_relaxed);
  do {
    for (unsigned way = 0; way < kWays; ++way) {
      const auto claim = static_cast<uint32_t>(seen >> way * kClaimBits);
      if ((claim & kMarkBits) == mark) return claim & kWorkerBits;
    }
  } while (!set.compare_exchange_weak(seen, seen << kClaimBits | mark | asking, std::memory_order_relaxed));
  return asking;
}

// Vyukov's bounded queue.
bool Exchange::hand_over(const Burst& burst, unsigned i, uint32_t ends, unsigned to) noexcept {
  if (burst.length[i] > sizeof(Letter::frame)) return false;
  Inbox& inbox = inboxes_[to];
  uint64_t number = inbox.begun.load(std::memory_order_relaxed);
  do {
    if (std::atomic_ref(inbox.at(number).turn).load(std::memory_order_acquire) < free_turn(number))
      return false;
  } while (!inbox.begun.compare_exchange_weak(number, number + 1, std::memory_order_relaxed));
  Letter& letter = inbox.at(number);
  letter.serial = burst.serials != nullptr ? burst.serials[i] : 0;
  letter.length = burst.length[i];
  letter.wire_length = burst.wire_length(i);
  letter.ends = ends;
  letter.queue = burst.queue;
  letter.port = burst.in_port;
  std::memcpy(letter.frame, burst.data[i], burst.length[i]);
  std::atomic_ref(letter.turn).store(free_turn(number) + 1, std::memory_order_release);
  return true;
}

const Exchange::Letter* Exchange::peek(unsigned worker) const noexcept {
  if (!is_needed()) return nullptr;
  const Inbox& inbox = inboxes_[worker];
  Letter& letter = inbox.at(inbox.taken);
  return std::atomic_ref(letter.turn).load(std::memory_order_acquire) == free_turn(inbox.taken) + 1 ? &letter
                                                                                                    : nullptr;
}

void Exchange::take(unsigned worker) noexcept {
  Inbox& inbox = inboxes_[worker];
  std::atomic_ref(inbox.at(inbox.taken).turn).store(free_turn(inbox.taken) + 2, std::memory_order_release);
  ++inbox.taken;
}

}  // namespace weir::fragments
