// A burst's fragments, from their arrival to their verdicts.
#include "weir/modules/fragments/follower.h"

#include <nmmintrin.h>

#include <ctime>

#include "weir/modules/fragments/tunnelled.h"
#include "weir/packet/ct_state.h"
#include "weir/packet/header_editor.h"
#include "weir/pipeline/snapshot.h"

namespace weir::fragments {
namespace {

// Beside the time of the hold. It is not prolonged, so a sender that uses one id again and again gets by.
constexpr uint64_t kDatagramLifetime = 2'000'000'000;

// Two sums side by side, so that neither waits for the other.
uint32_t digest_of(const uint8_t* bytes, size_t size, uint64_t secret) {
  uint64_t even = secret;
  uint64_t odd = secret >> 32;
  for (; size >= 16; size -= 16, bytes += 16) {
    even = _mm_crc32_u64(even, load_unaligned<uint64_t>(bytes) * (secret | 1));
    odd = _mm_crc32_u64(odd, load_unaligned<uint64_t>(bytes + 8) * (secret | 1));
  }
  for (; size > 0; --size) odd = _mm_crc32_u8(static_cast<uint32_t>(odd), *bytes++);
  return (even << 32 | odd) * 0x9e3779b97f4a7c15 >> 32;
}

}  // namespace

Follower::Follower(unsigned worker, const KeyedHash& hash, Exchange& exchange)
    : worker_(worker), hash_(hash), exchange_(exchange) {
  called_.reserve(WaitingRoom::kMostHeld);
  released_.find_headroom = headroom_from_buffer;
  released_.serials = released_serials_;
}

uint64_t Follower::clock_now() noexcept {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

void Follower::begin(const Snapshot& snapshot, Burst& burst, std::chrono::nanoseconds hold,
                     Scope scope) noexcept {
  scope_ = scope;
  snapshot_ = &snapshot;
  burst_ = &burst;
  burst.firsts = firsts_;
  bad_ = leaders_ = 0;
  hold_ = hold.count();
  if (&burst == &released_) return;
  if (burst.copies != nullptr) sink_ = burst.copies;
  has_own_clock_ = burst.nanoseconds != nullptr;
  now_ = has_own_clock_ ? burst.nanoseconds[burst.size - 1] : clock_now();
}

PacketMask Follower::admit(PacketMask fragments, Layer layer) noexcept {
  Burst& burst = *burst_;
  const bool unwrapped = layer == Layer::Unwrapped;
  const bool carried = layer == Layer::Carried;
  const bool is_released = &burst == &released_;
  const bool may_leave = burst.copies != nullptr && !unwrapped;
  burst.followers &= ~fragments;
  leaders_ &= ~fragments;
  if (!carried) fragments = in_scope(burst, fragments, scope_);
  Fragment read[kMaxBurst];
  for (const unsigned i : Bits(fragments)) {
    if (is_released && !unwrapped && released_as_[i] == Held::State::Evicted) {
      fragments &= ~just_packet(i);
      continue;
    }
    // In place, since a copy would wait for the stores of its parts.
    new (&read[i])
        Fragment(carried ? read_carried_fragment(burst, i, hash_) : read_fragment(burst, i, hash_));
    if (unwrapped) read[i].datagram = hash_(read[i].datagram, burst.key.word[kWordTunnelKey][i]);
    datagrams_.prefetch(read[i].datagram);
  }
  PacketMask held = 0;
  for (const unsigned i : Bits(fragments)) {
    const Fragment& fragment = read[i];
    if (fragment.is_impossible) {
      bad_ |= just_packet(i);
      continue;
    }
    if (exchange_.is_needed() && may_leave && !is_released) {
      const unsigned owner = exchange_.claim(fragment.datagram, worker_);
      if (owner != worker_ && exchange_.hand_over(burst, i, fragment.ends, owner)) {
        note(Fate::HandedOver);
        held |= just_packet(i);
        continue;
      }
    }
    names_[i] = fragment.datagram;
    const Held::State state = is_released && !unwrapped ? released_as_[i] : Held::State::Fresh;
    if (fragment.piece.begin == 0 && !carried) {
      admit_first(i, fragment);
      continue;
    }
    const bool goes_on = carried ? admit_carried(i, fragment, state) : admit_later(i, fragment, state);
    if (!goes_on && may_leave && hold(i, fragment)) held |= just_packet(i);
  }
  return held;
}

Datagram& Follower::open(uint64_t name, uint64_t now) noexcept {
  return datagrams_.open(name, now + hold_ + kDatagramLifetime);
}

// What does not fit a complete datagram is rather of a new one with the same id, and spoils nothing.
Coverage::Fit Follower::cover(Datagram& datagram, const Piece& piece, const uint8_t* frame,
                              uint32_t length) noexcept {
  const uint32_t size = std::min(piece.end - piece.begin, length - piece.at);
  const Coverage::Fit fit = datagram.coverage.add(piece, digest_of(frame + piece.at, size, datagram.name));
  if (!datagram.coverage.is_complete()) {
    datagram.is_spoiled = datagram.is_spoiled || fit == Coverage::Fit::Overlap;
  } else if (fit == Coverage::Fit::New) {
    datagrams_.set_needed(datagram, false);
  }
  return fit;
}

void Follower::admit_first(unsigned i, const Fragment& fragment) noexcept {
  Burst& burst = *burst_;
  const uint64_t now = time_of(i);
  const auto add_to = [&](Datagram& datagram) {
    return cover(datagram, fragment.piece, burst.data[i], burst.length[i]);
  };
  Datagram* datagram = datagrams_.find(fragment.datagram, now);
  Coverage::Fit fit = datagram != nullptr ? add_to(*datagram) : Coverage::Fit::Overlap;
  const bool is_unlike = fit == Coverage::Fit::Overlap || fit == Coverage::Fit::Unknown;
  if (datagram == nullptr || (is_unlike && datagram->coverage.is_complete())) {
    datagram = &open(fragment.datagram, now);
    fit = add_to(*datagram);
  }
  if (fit == Coverage::Fit::New) {
    const HeaderEditor packet(burst, i);
    FirstFragment& first = datagram->first;
    first.tags = burst.key.word[kWordTag][i];
    first.size = packet.ip_size() - static_cast<uint32_t>(packet.transport() - packet.network());
    const uint32_t readable = std::min(first.kept(), packet.transport_size());
    std::memcpy(first.start, packet.transport(), readable);
    std::memset(first.start + readable, 0, sizeof first.start - readable);
    datagram->has_first = true;
    datagrams_.set_needed(*datagram, true);
    call_waiting(*datagram, now);
  }
  if (datagram->is_spoiled || fit == Coverage::Fit::Unknown) {
    bad_ |= just_packet(i);
    return;
  }
  datagram->is_refused = false;
  datagram_of_[i] = datagram;
  leaders_ |= just_packet(i);
}

// False if it should wait.
bool Follower::admit_later(unsigned i, const Fragment& fragment, Held::State state) noexcept {
  const bool is_counted = state != Held::State::Fresh;
  Datagram* const datagram = datagrams_.find(fragment.datagram, is_counted ? 0 : time_of(i));
  if (datagram == nullptr) return is_counted;
  bool is_bad = state == Held::State::Refused;
  if (!is_counted && !datagram->is_spoiled) {
    if (!datagram->has_first) return false;
    const Coverage::Fit fit = cover(*datagram, fragment.piece, burst_->data[i], burst_->length[i]);
    is_bad = fit == Coverage::Fit::Overlap || fit == Coverage::Fit::Unknown;
    if (is_bad && datagram->coverage.is_complete()) return false;
  }
  if (is_bad || datagram->is_spoiled) {
    bad_ |= just_packet(i);
  } else if (datagram->has_first) {
    note(Fate::Followed);
    firsts_[i] = datagram->first;
    datagram_of_[i] = datagram;
    burst_->followers |= just_packet(i);
  }
  return true;
}

// False if it should wait. This only puts the first ahead; all else is done once they are unwrapped.
bool Follower::admit_carried(unsigned i, const Fragment& fragment, Held::State state) noexcept {
  const uint64_t now = time_of(i);
  Datagram* datagram = datagrams_.find(fragment.datagram, now);
  if (fragment.piece.begin != 0)
    return state != Held::State::Fresh || (datagram != nullptr && datagram->has_first);
  if (datagram == nullptr) datagram = &open(fragment.datagram, now);
  datagram->has_first = true;
  call_waiting(*datagram, now);
  return true;
}

bool Follower::hold(unsigned i, const Fragment& fragment) noexcept {
  const Burst& burst = *burst_;
  Held* const held = room_.add(burst.data[i], burst.length[i], fragment.ends);
  if (held == nullptr) {
    note(Fate::Evicted);
    return false;
  }
  held->datagram = fragment.datagram;
  held->serial = burst.serials != nullptr ? burst.serials[i] : 0;
  held->deadline = time_of(i) + hold_;
  held->piece = fragment.piece;
  held->wire_length = burst.wire_length(i);
  held->queue = burst.queue;
  held->port = burst.in_port;
  room_.make_wait(*held);
  note(Fate::Held);
  return true;
}

// All are counted before any leaves, so that of two that overlap neither does. Returns how many there were.
size_t Follower::call_waiting(Datagram& datagram, uint64_t now) noexcept {
  const size_t before = called_.size();
  for (HeldRing& ring : room_.rings())
    ring.take(datagram.name, [&](Held& held) { called_.push_back(&held); });
  const std::span<Held*> called = std::span(called_).subspan(before);
  std::ranges::reverse(called);
  const bool was_complete = datagram.coverage.is_complete();
  for (Held* held : called) {
    // One burst of a capture may span more time than the hold.
    if (held->deadline < now) {
      held->state = Held::State::Evicted;
      note(Fate::TimedOut);
      continue;
    }
    const Coverage::Fit fit = cover(datagram, held->piece, held->frame(), held->length);
    const bool fits = fit == Coverage::Fit::New || fit == Coverage::Fit::Duplicate;
    held->state = fits ? Held::State::Counted : Held::State::Refused;
    if (fit == Coverage::Fit::Overlap && !was_complete) datagram.is_spoiled = true;
  }
  return called.size();
}

void Follower::amend(size_t stage, PacketMask followers, Matches& found) noexcept {
  for (const unsigned i : Bits(followers)) {
    if (first_fragment_of(*burst_, i) == nullptr) followers &= ~just_packet(i);  // it has been wrapped
  }
  if (followers != 0) matcher_.amend(*snapshot_->steps[stage].classifier, *burst_, followers, found);
}

// Another datagram of this burst may have taken the record.
Datagram* Follower::datagram_of(unsigned i) const noexcept {
  return datagram_of_[i]->name == names_[i] ? datagram_of_[i] : nullptr;
}

// Without its first, the rest of a datagram would only use up a rate limit, and the receiver's memory.
void Follower::refused(size_t stage, const Drops& drops) noexcept {
  if (stage < snapshot_->steps.size() && snapshot_->steps[stage].monitor) return;
  for (const unsigned i : Bits(drops.packets & leaders_)) {
    if (Datagram* const datagram = datagram_of(i)) datagram->is_refused = true;
  }
}

PacketMask Follower::drop_doomed(PacketMask packets, Drops& drops) noexcept {
  for (const unsigned i : Bits(packets & burst_->followers & ~bad_)) {
    const Datagram* const datagram = datagram_of(i);
    if (datagram != nullptr && datagram->is_refused) drops.add(i, DropCause::Fragment);
  }
  for (const unsigned i : Bits(packets & bad_)) drops.add(i, DropCause::BadFragment);
  return packets & ~drops.packets;
}

void Follower::before_stages(PacketMask packets, Drops& drops) noexcept { drop_doomed(packets, drops); }

PacketMask Follower::before_copying(PacketMask packets, Drops& drops) noexcept {
  return drop_doomed(packets, drops);
}

void Follower::before_leaving(Drops& drops) noexcept {
  // Tracking reads a segment's flags and numbers only in its first fragment.
  for (const unsigned i :
       Bits(snapshot_->hooks_rewrite ? leaders_ & burst_->with_verdict(Verdict::Drop) : 0)) {
    Datagram* const datagram = datagram_of(i);
    if (datagram != nullptr && (burst_->key.word[kWordNotes][i] & ct::kInvalid) != 0)
      datagram->is_refused = true;
  }
  if ((bad_ | burst_->followers) != 0)
    drop_doomed(burst_->all() & ~burst_->with_verdict(Verdict::Drop), drops);
}

}  // namespace weir::fragments
