// Looking packets up, and what they do to the table.
#include "weir/modules/conntrack/tracker.h"

#include "weir/modules/conntrack/rewrite.h"

namespace weir::conntrack {

void Tracker::begin(Burst& burst, const Settings& settings, HostTable* host) noexcept {
  burst_ = &burst;
  host_ = host;
  settings_ = &settings;
  looked_ = present_ = wrapped_ = unwrapped_ = later_fragments_ = choosing_ = 0;
  concluded_ = owed_[kSource] = owed_[kDestination] = 0;
  count_ = 0;
  if (burst.nanoseconds != nullptr && burst.size != 0 && !trial_)
    clock_.follow_capture(tick_of(burst.nanoseconds[burst.size - 1]));
  now_ = clock_.now();
}

void Tracker::parsed(PacketMask packets, PacketMask malformed) noexcept {
  PacketMask others = malformed;
  for (const unsigned i : Bits(packets & looked_ & unwrapped_))
    others |= PacketMask{(notes(i) & note::kConnectionState) == 0} << i;
  unwrapped_ &= ~packets;
  looked_ = (looked_ & ~others) | malformed;
  for (PacketMask* mask : {&present_, &wrapped_, &choosing_, &owed_[kSource], &owed_[kDestination]})
    *mask &= ~others;
}

// In three passes, so that the cache misses of all the packets overlap.
void Tracker::look_up_afresh(PacketMask packets) noexcept {
  looked_ |= packets;
  const unsigned first = count_;
  for (const unsigned i : Bits(packets)) {
    notes(i) &= ~note::kConnectionState;
    if (count_ == kMostTracked) [[unlikely]] {
      notes(i) |= ct::kTracked | ct::kInvalid;
      continue;
    }
    TrackedPacket& tracked = tracked_packets_[count_];
    read_packet(*burst_, i, tracked.reading);
    if (tracked.reading.shape == Shape::Untracked) continue;
    ++count_;
    current_[i] = &tracked;
    present_ |= PacketMask{1} << i;
    tracked.packet = static_cast<uint8_t>(i);
    tracked.now = burst_->nanoseconds != nullptr ? tick_of(burst_->nanoseconds[i]) : now_;
    if ((burst_->key.word[kWordTag][i] & tag::kFragment) != 0) [[unlikely]]
      match_fragment(tracked);
    tracked.hashed = table_.hash(tracked.reading.tuple);
  }
  const std::span<TrackedPacket> fresh(tracked_packets_ + first, tracked_packets_ + count_);
  for (const TrackedPacket& tracked : fresh) table_.prefetch_entry(tracked.hashed);
  PacketMask known = 0;
  for (TrackedPacket& tracked : fresh) {
    tracked.state = static_cast<uint8_t>(ct::kTracked | judge(tracked));
    notes(tracked.packet) |= tracked.state;
    known |= PacketMask{(tracked.state & ct::kNew) == 0} << tracked.packet;
  }
  settle_side(known, kDestination);
}

void Tracker::match_fragment(TrackedPacket& tracked) noexcept {
  Reading& reading = tracked.reading;
  const Tuple key = fragment_key(*burst_, tracked.packet);
  const uint64_t hashed = table_.hash(key);
  if (reading.shape == Shape::Plain && !trial_) fragments_.remember(key, hashed, reading.tuple, tracked.now);
  if (reading.shape != Shape::LaterFragment) return;
  if (const Tuple* whole = fragments_.recall(key, hashed, tracked.now)) {
    reading.tuple = *whole;
    later_fragments_ |= just_packet(tracked.packet);
  } else {
    reading.shape = Shape::Invalid;
  }
}

inline uint32_t Tracker::judge(TrackedPacket& tracked) noexcept {
  const Reading& reading = tracked.reading;
  tracked.role = TrackedPacket::Role::None;
  tracked.handle = {};
  tracked.leaving = reading.tuple;
  if (reading.shape == Shape::Invalid) return ct::kInvalid;
  Table::Hit hit;
  if (!table_.find(reading.tuple, tracked.hashed, tracked.now, hit)) {
    const uint32_t of_host = host_ != nullptr ? host_->state_of(reading) : 0;
    if (of_host != 0 && of_host != ct::kNew) return of_host;
    const uint32_t as_stranger = judge_stranger(tracked);
    return of_host != 0 ? of_host : as_stranger;
  }
  tracked.handle = hit.handle;
  if (reading.segment.flags == Segment::kSyn && is_closed(hit.progress)) return judge_stranger(tracked);

  tracked.role = TrackedPacket::Role::Member;
  tracked.reply = hit.reply;
  tracked.leaving = hit.other.inverse();
  uint32_t state = hit.reply ? ct::kReply : 0;
  if (tracked.leaving != reading.tuple) {
    for (const Side side : {kSource, kDestination}) {
      if (!tracked.leaving.differs_at(side, reading.tuple)) continue;
      owed_[side] |= PacketMask{1} << tracked.packet;
      state |= side == kSource ? ct::kSnat : ct::kDnat;
    }
  }
  if (reading.shape == Shape::Error) return state | ct::kRelated;
  constexpr Progress kHostHandshake = progress::kToHost | progress::kHandshake;
  const bool answered =
      hit.reply || (hit.progress & progress::kAnswered) != 0 ||
      ((hit.progress & kHostHandshake) == kHostHandshake && reading.segment.has(Segment::kAck));
  // Until it is answered, each packet meets the rules just as the first did.
  return answered ? state | ct::kEstablished : ct::kNew;
}

uint32_t Tracker::judge_stranger(TrackedPacket& tracked) const noexcept {
  const Reading& reading = tracked.reading;
  const uint32_t flags = reading.segment.flags;
  const bool may_open =
      flags == 0 || flags == Segment::kSyn || (flags == Segment::kAck && settings_->tcp_pickup);
  if (!may_open || reading.shape == Shape::Error || (reading.tuple.kind & Tuple::kAnswer) != 0)
    return ct::kInvalid;
  tracked.role = TrackedPacket::Role::First;
  tracked.source_range = nullptr;
  tracked.reply = tracked.has_dnat = false;
  tracked.committed = !settings_->explicit_commit;
  return ct::kNew;
}

void Tracker::settle_side(PacketMask packets, Side side) noexcept {
  for (const unsigned i : Bits(packets & owed_[side]))
    rewrite_side(*burst_, i, current_[i]->reading, side, current_[i]->leaving);
  owed_[side] &= ~packets;
}

void Tracker::complete(PacketMask packets) noexcept {
  look_up(packets);
  settle_side(packets, kDestination);
  settle_side(packets, kSource);
  if ((packets & later_fragments_) != 0) [[unlikely]]
    follow_first_fragments(packets);
}

void Tracker::before_action(PacketMask packets, ActionType::Effect effect, bool leaving) noexcept {
  using Effect = ActionType::Effect;
  if (effect == Effect::Wraps) {
    complete(packets);
    wrapped_ |= packets;
    present_ &= ~packets;
  } else if (effect == Effect::Unwraps) {
    unwrapped_ |= packets;
  } else if (leaving && effect != Effect::Meters) {
    complete(packets);
  }
}

void Tracker::finish(Drops& drops) noexcept {
  const PacketMask kept =
      burst_->all() & ~burst_->with_verdict(Verdict::Drop) & ~burst_->with_verdict(Verdict::Aborted);
  choosing_ = 0;
  conclude(kept & ~concluded_, drops);
}

PacketMask Tracker::conclude(PacketMask kept, Drops& drops) noexcept {
  complete(kept);
  if (trial_) return kept;
  choosing_ &= ~kept;
  const std::span<TrackedPacket> all(tracked_packets_, count_);
  const auto counts = [&](const TrackedPacket& tracked) {
    return (kept >> tracked.packet & 1) != 0 && tracked.reading.shape == Shape::Plain;
  };
  const auto opens = [&](const TrackedPacket& tracked) {
    return tracked.role == TrackedPacket::Role::First && tracked.committed && counts(tracked) &&
           (host_ == nullptr || burst_->verdict[tracked.packet] != Verdict::Pass ||
            tracked.leaving != tracked.reading.tuple || (wrapped_ >> tracked.packet & 1) != 0);
  };
  for (const TrackedPacket& tracked : all) {
    if (opens(tracked)) table_.hash(tracked.leaving.inverse());  // for its prefetch
  }
  for (TrackedPacket& tracked : all) {
    if (opens(tracked)) {
      if (const DropCause cause = record(tracked); cause != DropCause::None) {
        drops.add(tracked.packet, cause);
        kept &= ~just_packet(tracked.packet);
      }
    }
    if (tracked.role == TrackedPacket::Role::Member && counts(tracked)) {
      table_.advance(tracked.handle, tracked.reading.tuple, tracked.reply, tracked.reading.segment,
                     *settings_, tracked.now, counters_);
    }
  }
  follow_first_fragments(kept);  // recording may have changed a translation
  concluded_ |= kept;
  return kept;
}

// Since the look-up, another packet may have recorded the same connection, or taken its translation.
DropCause Tracker::record(TrackedPacket& tracked) noexcept {
  const Tuple& arrived = tracked.reading.tuple;
  if (host_ != nullptr) host_->note_worker_connection();
  if (tracked.handle.entry != Handle().entry) table_.remove(tracked.handle, counters_.reopened, counters_);
  const Progress start = (tracked.reading.segment.has(Segment::kSyn) ? progress::kHandshake : 0) |
                         (burst_->verdict[tracked.packet] == Verdict::Pass ? progress::kToHost : 0);
  const Tick expires = expiry_of(*settings_, arrived, start, tracked.now);

  constexpr unsigned kMostTries = 64;
  for (unsigned tries = 0; tries < kMostTries; ++tries) {
    const Table::Insertion result =
        table_.insert({arrived, tracked.leaving.inverse(), start, expires}, tracked.now, counters_);
    if (result == Table::Insertion::Done) return DropCause::None;
    if (result == Table::Insertion::Full)
      return enforced_.load(std::memory_order_relaxed) ? DropCause::ConntrackFull : DropCause::None;
    if (Table::Hit hit; table_.find(arrived, tracked.hashed, tracked.now, hit)) {
      tracked.role = TrackedPacket::Role::Member;
      tracked.handle = hit.handle;
      tracked.reply = hit.reply;
      return redirect(tracked, hit.other.inverse()) ? DropCause::None : DropCause::NoNatPort;
    }
    if (result == Table::Insertion::OriginalTaken) continue;
    // Even without `snat`, another source port is the only way to tell the two apart.
    TrackedPacket moved = tracked;
    if (!choose(moved, kSource, tracked.source_range != nullptr ? *tracked.source_range : NatRange()) ||
        !redirect(tracked, moved.leaving)) {
      break;
    }
  }
  return DropCause::NoNatPort;
}

}  // namespace weir::conntrack
