#pragma once

#include <span>
#include <utility>
#include <vector>

#include "weir/base/zeroed_block.h"
#include "weir/modules/fragments/piece.h"

namespace weir::fragments {

// A copy of a fragment, so that it ties up no buffer of a port's. Headroom and the frame lie behind this.
struct alignas(64) Held {
  enum class State : uint8_t {
    Waiting,  // for its first fragment
    Fresh,    // another worker has handed it over
    Counted,  // its datagram's record has it
    Refused,  // it does not fit that record
    Evicted,
    Gone
  };

  uint64_t datagram;
  uint64_t serial;
  uint64_t deadline;
  uint64_t earlier;  // the place of the one before it in its chain
  Piece piece;
  uint32_t size;  // in the ring
  uint32_t length;
  uint32_t wire_length;
  uint16_t queue;
  uint16_t share;
  PortIndex port;
  State state;

  uint8_t* headroom() noexcept { return reinterpret_cast<uint8_t*>(this + 1); }
  uint8_t* frame() noexcept { return headroom() + kOfflineHeadroom; }
};
static_assert(sizeof(Held) == 64);

// Fragments in the order of their arrival, and chained by datagram. A place counts bytes and never wraps, so
// a chain ends by itself where the ring has moved on. Belongs to one worker.
class HeldRing {
 public:
  explicit HeldRing(size_t bytes) : capacity_(bytes), memory_(bytes) {}

  // Null if it is full. The caller fills in all but the size.
  Held* append(uint32_t length) noexcept {
    const uint32_t size = sizeof(Held) + kOfflineHeadroom + (length + 63) / 64 * 64;
    const size_t to_end = capacity_ - (head_ & (capacity_ - 1));
    if (head_ - tail_ + size + (size > to_end ? to_end : 0) > capacity_) return nullptr;
    if (size > to_end) [[unlikely]] {
      at(head_).size = to_end;
      at(head_).state = Held::State::Gone;
      head_ += to_end;
    }
    Held& held = at(head_);
    held.size = size;
    head_ += size;
    __builtin_prefetch(&at(head_ + 4 * size), 1);
    __builtin_prefetch(&at(head_ + 4 * size + sizeof(Held) + kOfflineHeadroom), 1);
    return &held;
  }
  // For the one that was appended last.
  void chain(Held& held) noexcept {
    held.earlier = std::exchange(chains_[held.datagram % kChains], head_ - held.size);
  }

  // Takes the datagram's waiting fragments out of their chain, the newest first.
  template <class Visit>
  void take(uint64_t datagram, Visit visit) noexcept {
    if (is_empty()) return;
    for (uint64_t* link = &chains_[datagram % kChains]; *link >= tail_;) {
      Held& held = at(*link);
      if (held.datagram != datagram) {
        link = &held.earlier;
        continue;
      }
      *link = held.earlier;
      if (held.state == Held::State::Waiting) visit(held);
    }
  }

  // Frees those at the front that are Gone, and returns the oldest that is left, or null.
  Held* oldest() noexcept {
    while (!is_empty() && at(tail_).state == Held::State::Gone) tail_ += at(tail_).size;
    return is_empty() ? nullptr : &at(tail_);
  }
  // Calls visit for each that is not Gone, from the oldest on, until it returns false.
  template <class Visit>
  void from_oldest(Visit visit) noexcept {
    for (uint64_t place = tail_; place != head_; place += at(place).size) {
      Held& held = at(place);
      __builtin_prefetch(&at(place + 8 * held.size));
      if (held.state != Held::State::Gone && !visit(held)) return;
    }
  }

  bool is_empty() const noexcept { return head_ == tail_; }
  // Whether the next burst might not fit.
  bool is_crowded() const noexcept { return head_ - tail_ + size_t{kMaxBurst} * 4096 > capacity_; }

 private:
  static constexpr size_t kChains = 4096;

  Held& at(uint64_t place) const noexcept {
    return *reinterpret_cast<Held*>(memory_.data() + (place & (capacity_ - 1)));
  }

  const size_t capacity_;  // a power of two
  ZeroedBlock memory_;
  uint64_t head_ = capacity_;  // so that zero ends a chain
  uint64_t tail_ = capacity_;
  std::vector<uint64_t> chains_ = std::vector<uint64_t>(kChains);
};

// Where later fragments wait for their first. When it is full the oldest leave, so a flood shortens the wait
// and shuts nobody out. Two hosts that have more than their share go on in a second ring, where they shorten
// only the wait of their like. Belongs to one worker.
class WaitingRoom {
 public:
  static constexpr size_t kFirstRingBytes = size_t{4} << 20;
  static constexpr size_t kSecondRingBytes = size_t{2} << 20;
  static constexpr size_t kMostHeld =
      (kFirstRingBytes + kSecondRingBytes) / (2 * sizeof(Held) + kOfflineHeadroom);

  // Copies the frame. Null if there is no room.
  Held* add(const uint8_t* frame, uint32_t length, uint32_t ends) noexcept {
    const uint16_t share = ends >> (32 - kShareBits);
    const bool is_within = shares_[share] < kShareBytes;
    last_ = &rings_[is_within ? 0 : 1];
    Held* const held = last_->append(length);
    if (held == nullptr) return nullptr;
    held->share = is_within ? share : kNoShare;
    shares_[held->share] += held->size;
    held->length = length;
    std::memcpy(held->frame(), frame, length);
    return held;
  }
  // For the one that was added last, once it has its datagram.
  void make_wait(Held& held) noexcept {
    held.state = Held::State::Waiting;
    last_->chain(held);
  }
  // Its memory lasts until the next call of HeldRing::oldest.
  void dismiss(Held& held) noexcept {
    shares_[held.share] -= held.size;
    held.state = Held::State::Gone;
  }

  std::span<HeldRing> rings() noexcept { return rings_; }
  bool is_empty() const noexcept { return rings_[0].is_empty() && rings_[1].is_empty(); }

 private:
  static constexpr unsigned kShareBits = 10;
  static constexpr uint16_t kNoShare = 1U << kShareBits;
  static constexpr uint32_t kShareBytes = kFirstRingBytes / 16;

  HeldRing rings_[2] = {HeldRing(kFirstRingBytes), HeldRing(kSecondRingBytes)};
  HeldRing* last_ = nullptr;
  uint32_t shares_[kNoShare + 1] = {};
};

}  // namespace weir::fragments
