// Looking packets up, and what they do to the table.
#include "weir/modules/conntrack/tracker.h"

#include "weir/modules/conntrack/rewrite.h"

namespace weir::conntrack {

void Tracker::begin(Burst& burst, const Settings& settings) noexcept {
  burst_ = &burst;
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
    if (count_ == kMostPassages) [[unlikely]] {
      notes(i) |= ct::kTracked | ct::kInvalid;
      continue;
    }
    Passage& passage = passages_[count_];
    read_packet(*burst_, i, passage.reading);
    if (passage.reading.shape == Shape::Untracked) continue;
    ++count_;
    current_[i] = &passage;
    present_ |= PacketMask{1} << i;
    passage.packet = static_cast<uint8_t>(i);
    passage.now = burst_->nanoseconds != nullptr ? tick_of(burst_->nanoseconds[i]) : now_;
    if ((burst_->key.word[kWordTag][i] & tag::kFragment) != 0) [[unlikely]]
      match_fragment(passage);
    passage.hashed = table_.hash(passage.reading.tuple);
  }
  const std::span<Passage> fresh(passages_ + first, passages_ + count_);
  for (const Passage& passage : fresh) table_.prefetch_entry(passage.hashed);
  PacketMask known = 0;
  for (Passage& passage : fresh) {
    passage.state = static_cast<uint8_t>(ct::kTracked | judge(passage));
    notes(passage.packet) |= passage.state;
    known |= PacketMask{(passage.state & ct::kNew) == 0} << passage.packet;
  }
  settle_side(known, kDestination);
}

void Tracker::match_fragment(Passage& passage) noexcept {
  Reading& reading = passage.reading;
  const Tuple key = fragment_key(*burst_, passage.packet);
  const uint64_t hashed = table_.hash(key);
  if (reading.shape == Shape::Plain && !trial_) fragments_.remember(key, hashed, reading.tuple, passage.now);
  if (reading.shape != Shape::LaterFragment) return;
  if (const Tuple* whole = fragments_.recall(key, hashed, passage.now)) {
    reading.tuple = *whole;
    later_fragments_ |= just_packet(passage.packet);
  } else {
    reading.shape = Shape::Invalid;
  }
}

inline uint32_t Tracker::judge(Passage& passage) noexcept {
  const Reading& reading = passage.reading;
  passage.role = Passage::Role::None;
  passage.handle = {};
  passage.leaving = reading.tuple;
  if (reading.shape == Shape::Invalid) return ct::kInvalid;
  Table::Hit hit;
  if (!table_.find(reading.tuple, passage.hashed, passage.now, hit)) return judge_stranger(passage);
  passage.handle = hit.handle;
  if (reading.segment.flags == Segment::kSyn && is_closed(hit.progress)) return judge_stranger(passage);

  passage.role = Passage::Role::Member;
  passage.reply = hit.reply;
  passage.leaving = hit.other.inverse();
  uint32_t state = hit.reply ? ct::kReply : 0;
  if (passage.leaving != reading.tuple) {
    for (const Side side : {kSource, kDestination}) {
      if (!passage.leaving.differs_at(side, reading.tuple)) continue;
      owed_[side] |= PacketMask{1} << passage.packet;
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

uint32_t Tracker::judge_stranger(Passage& passage) const noexcept {
  const Reading& reading = passage.reading;
  const uint32_t flags = reading.segment.flags;
  const bool may_open =
      flags == 0 || flags == Segment::kSyn || (flags == Segment::kAck && settings_->tcp_pickup);
  if (!may_open || reading.shape == Shape::Error || (reading.tuple.kind & Tuple::kAnswer) != 0)
    return ct::kInvalid;
  passage.role = Passage::Role::First;
  passage.source_range = nullptr;
  passage.reply = passage.has_dnat = false;
  passage.committed = !settings_->explicit_commit;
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
  const std::span<Passage> all(passages_, count_);
  const auto counts = [&](const Passage& passage) {
    return (kept >> passage.packet & 1) != 0 && passage.reading.shape == Shape::Plain;
  };
  const auto opens = [&](const Passage& passage) {
    return passage.role == Passage::Role::First && passage.committed && counts(passage);
  };
  for (const Passage& passage : all) {
    if (opens(passage)) table_.hash(passage.leaving.inverse());  // for its prefetch
  }
  for (Passage& passage : all) {
    if (opens(passage)) {
      if (const DropCause cause = record(passage); cause != DropCause::None) {
        drops.add(passage.packet, cause);
        kept &= ~just_packet(passage.packet);
      }
    }
    if (passage.role == Passage::Role::Member && counts(passage)) {
      table_.advance(passage.handle, passage.reading.tuple, passage.reply, passage.reading.segment,
                     *settings_, passage.now, tally_);
    }
  }
  follow_first_fragments(kept);  // recording may have changed a translation
  concluded_ |= kept;
  return kept;
}

// Since the look-up, another packet may have recorded the same connection, or taken its translation.
DropCause Tracker::record(Passage& passage) noexcept {
  const Tuple& arrived = passage.reading.tuple;
  if (passage.handle.entry != Handle().entry) table_.remove(passage.handle, tally_.reopened, tally_);
  const Progress start = (passage.reading.segment.has(Segment::kSyn) ? progress::kHandshake : 0) |
                         (burst_->verdict[passage.packet] == Verdict::Pass ? progress::kToHost : 0);
  const Tick expires = expiry_of(*settings_, arrived, start, passage.now);

  constexpr unsigned kMostTries = 64;
  for (unsigned tries = 0; tries < kMostTries; ++tries) {
    const Table::Insertion result =
        table_.insert({arrived, passage.leaving.inverse(), start, expires}, passage.now, tally_);
    if (result == Table::Insertion::Done) return DropCause::None;
    if (result == Table::Insertion::Full)
      return enforced_.load(std::memory_order_relaxed) ? DropCause::ConntrackFull : DropCause::None;
    if (Table::Hit hit; table_.find(arrived, passage.hashed, passage.now, hit)) {
      passage.role = Passage::Role::Member;
      passage.handle = hit.handle;
      passage.reply = hit.reply;
      return redirect(passage, hit.other.inverse()) ? DropCause::None : DropCause::NoNatPort;
    }
    if (result == Table::Insertion::OriginalTaken) continue;
    // Even without `snat`, another source port is the only way to tell the two apart.
    Passage moved = passage;
    if (!choose(moved, kSource, passage.source_range != nullptr ? *passage.source_range : NatRange()) ||
        !redirect(passage, moved.leaving)) {
      break;
    }
  }
  return DropCause::NoNatPort;
}

}  // namespace weir::conntrack
