// Between bursts: which held fragments go on now.
#include "weir/modules/fragments/follower.h"

namespace weir::fragments {

Burst* Follower::release(const Burst& beside, bool all) noexcept {
  released_.size = 0;
  if (next_called_ == called_.size()) {
    called_.clear();
    next_called_ = 0;
    for (HeldRing& ring : room_.rings()) ring.oldest();
    if (room_.is_empty() && exchange_.peek(worker_) == nullptr) return nullptr;
    find_due(beside, all);
    if (released_.size == 0) read_letters();
  }
  if (released_.size == 0) {
    while (next_called_ < called_.size() && add_to_release(*called_[next_called_])) ++next_called_;
  }
  if (released_.size == 0) {
    letters_left_ = Exchange::kLetters;
    return nullptr;
  }
  released_.copies = sink_;
  released_.nanoseconds = has_own_clock_ ? released_times_ : nullptr;
  if (has_own_clock_) std::fill_n(released_times_, released_.size, now_);
  return &released_;
}

// Calls those whose time is up, or else evicts a whole burst from a ring that is nearly full.
void Follower::find_due(const Burst& beside, bool all) noexcept {
  if (!has_own_clock_) now_ = clock_now();
  const bool has_time = has_own_clock_ && beside.nanoseconds != nullptr && beside.size != 0;
  const uint64_t now = all ? UINT64_MAX : has_time ? std::max(now_, beside.nanoseconds[0]) : now_;
  for (HeldRing& ring : room_.rings()) {
    ring.from_oldest([&](Held& held) {
      if (held.state != Held::State::Waiting) return true;
      // A capture's clock may leap, and each must meet the rules as of its own time.
      if (held.deadline > (has_own_clock_ && !called_.empty() ? now_ : now) || called_.size() >= kMaxBurst)
        return false;
      if (has_own_clock_) now_ = std::max(now_, held.deadline);
      Datagram* const known = datagrams_.find(held.datagram, now_);
      note(Fate::TimedOut, call_waiting(known != nullptr ? *known : open(held.datagram, now_), 0));
      return true;
    });
  }
  if (!called_.empty()) return;
  for (HeldRing& ring : room_.rings()) {
    if (!ring.is_crowded()) continue;
    ring.from_oldest([&](Held& held) { return add_to_release(held); });
    std::fill_n(released_as_, released_.size, Held::State::Evicted);
    return note(Fate::Evicted, released_.size);
  }
}

void Follower::read_letters() noexcept {
  for (; letters_left_ != 0 && called_.size() < kMaxBurst; --letters_left_) {
    const Exchange::Letter* const letter = exchange_.peek(worker_);
    Held* const held = letter != nullptr ? room_.add(letter->frame, letter->length, letter->ends) : nullptr;
    if (held == nullptr) return;
    held->serial = letter->serial;
    held->wire_length = letter->wire_length;
    held->queue = letter->queue;
    held->port = letter->port;
    held->state = Held::State::Fresh;
    called_.push_back(held);
    exchange_.take(worker_);
  }
}

// False if it belongs in another burst.
bool Follower::add_to_release(Held& held) noexcept {
  const unsigned i = released_.size;
  if (i == kMaxBurst || (i != 0 && (held.port != released_.in_port || held.queue != released_.queue)))
    return false;
  ++released_.size;
  released_.in_port = held.port;
  released_.queue = held.queue;
  released_.buffer[i] = held.headroom();
  released_.set_frame(i, held.frame(), held.length, held.wire_length);
  __builtin_prefetch(held.frame());
  released_as_[i] = held.state;
  released_serials_[i] = held.serial;
  room_.dismiss(held);
  return true;
}

}  // namespace weir::fragments
