// Looking packets up, and what they do to the table.
#include "weir/modules/conntrack/tracker.h"

#include <tuple>

#include "weir/modules/conntrack/rewrite.h"

namespace weir::conntrack {

void Tracker::begin(Burst& burst, const Settings& settings, const Surroundings& around) noexcept {
  burst_ = &burst;
  around_ = around;
  settings_ = &settings;
  looked_ = present_ = wrapped_ = unwrapped_ = later_fragments_ = choosing_ = 0;
  concluded_ = owed_[kSource] = owed_[kDestination] = 0;
  masquerading_ = watched_ = strays_ = withheld_ = routed_ = 0;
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
  for (PacketMask* mask : {&present_, &wrapped_, &choosing_, &owed_[kSource], &owed_[kDestination],
                           &masquerading_, &watched_, &withheld_})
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
    if (tracked.reading.shape == Shape::LaterFragment) [[unlikely]]
      later_fragments_ |= just_packet(i);
    tracked.hashed = table_.hash(tracked.reading.tuple);
  }
  const std::span<TrackedPacket> fresh(tracked_packets_ + first, tracked_packets_ + count_);
  for (TrackedPacket& tracked : fresh) tracked.guess = table_.guess_entry(tracked.hashed);
  PacketMask known = 0;
  for (TrackedPacket& tracked : fresh) {
    tracked.state = static_cast<uint8_t>(ct::kTracked | judge(tracked));
    notes(tracked.packet) |= tracked.state;
    known |= PacketMask{(tracked.state & ct::kNew) == 0} << tracked.packet;
  }
  settle_side(known, kDestination);
}

[[gnu::always_inline]] inline uint32_t Tracker::judge(TrackedPacket& tracked) noexcept {
  const Reading& reading = tracked.reading;
  tracked.role = TrackedPacket::Role::None;
  tracked.handle = {};
  tracked.traits = 0;
  tracked.leaving = reading.tuple;
  if (reading.shape == Shape::Invalid) return ct::kInvalid;
  Table::Hit hit;
  if (!table_.find_packet(reading.tuple, reading.segment, tracked.hashed, tracked.guess, tracked.now, hit)) {
    const uint32_t of_host = around_.host != nullptr ? around_.host->state_of(reading) : 0;
    if (of_host != 0 && of_host != ct::kNew) return of_host;
    const uint32_t as_stranger = judge_stranger(tracked);
    return of_host != 0 ? of_host : as_stranger;
  }
  tracked.handle = hit.handle;
  const Segment& segment = reading.segment;
  if (segment.flags == Segment::kSyn && is_closed(hit.progress)) return judge_stranger(tracked);

  // A trial's packet is made up, unless it has numbers.
  const bool fits = hit.admitted || (trial_ && (segment.sequence | segment.acknowledged) == 0);
  const bool translated = (hit.traits & trait::kTranslated) != 0;
  // Of TCP, the host's own connection shows itself by its SYN-ACK.
  if (translated && around_.host != nullptr && (!fits || segment.flags == 0 || segment.has(Segment::kSyn))) {
    if (const uint32_t state = yield_to_host(tracked, hit); state != 0) return state;
  }
  if (fits && !(reading.shape == Shape::Error && translated && is_damaged_error(*burst_, tracked.packet)))
    return judge_member(tracked, hit);
  // Untranslated it would leak, or make this host reset the connection.
  strays_ |= PacketMask{translated} << tracked.packet;
  return ct::kInvalid;
}

PacketMask Tracker::glance(PacketMask packets) noexcept {
  glanced_ = packets & ~looked_;
  auto plans = std::tie(owed_[kSource], owed_[kDestination], masquerading_, withheld_, strays_);
  const auto before = std::apply([](auto... masks) { return std::tuple(masks...); }, plans);
  for (const unsigned i : Bits(glanced_)) {
    TrackedPacket tracked{.packet = static_cast<uint8_t>(i)};
    read_packet(*burst_, i, tracked.reading);
    if (tracked.reading.shape == Shape::Untracked) continue;
    tracked.now = burst_->nanoseconds != nullptr ? tick_of(burst_->nanoseconds[i]) : now_;
    tracked.hashed = table_.hash(tracked.reading.tuple);
    tracked.guess = table_.guess_entry(tracked.hashed);
    notes(i) |= ct::kTracked | judge(tracked);
  }
  plans = before;  // judging has noted what would be done to them
  return glanced_;
}

inline uint32_t Tracker::judge_member(TrackedPacket& tracked, const Table::Hit& hit) noexcept {
  const Reading& reading = tracked.reading;
  const PacketMask own = just_packet(tracked.packet);
  tracked.role = TrackedPacket::Role::Member;
  tracked.reply = hit.reply;
  tracked.traits = hit.traits;
  uint32_t state = hit.reply ? ct::kReply : 0;
  if ((hit.traits & trait::kTranslated) != 0) {
    tracked.leaving = hit.other.inverse();
    if (tracked.leaving.differs_at(kSource, reading.tuple)) {
      owed_[kSource] |= own;
      state |= ct::kSnat;
    }
    if (tracked.leaving.differs_at(kDestination, reading.tuple)) {
      owed_[kDestination] |= own;
      state |= ct::kDnat;
    }
  }
  if ((hit.traits & (trait::kMasqueraded | trait::kWithheld)) != 0 && !hit.reply) {
    if ((hit.traits & trait::kMasqueraded) != 0) masquerading_ |= own;
    if ((hit.traits & trait::kWithheld) != 0 && (hit.progress & progress::kAnswered) == 0) withheld_ |= own;
  }
  if (reading.shape == Shape::Error) return state | ct::kRelated;
  constexpr Progress kHostHandshake = progress::kToHost | progress::kHandshake;
  const bool answered =
      hit.reply || (hit.progress & progress::kAnswered) != 0 ||
      ((hit.progress & kHostHandshake) == kHostHandshake && reading.segment.has(Segment::kAck));
  // Until it is answered, each packet meets the rules just as the first did.
  return answered ? state | ct::kEstablished : ct::kNew;
}

// If this host has since opened the very tuple that NAT had given out, the host keeps it, as XDP has it too.
// The inside socket gets another port with its next packet.
uint32_t Tracker::yield_to_host(TrackedPacket& tracked, const Table::Hit& hit) noexcept {
  const Tuple& inward = hit.reply ? tracked.reading.tuple : hit.other;
  const uint32_t state =
      around_.host->state_of(hit.reply ? tracked.reading : Reading{.tuple = inward, .shape = Shape::Plain});
  // The kernel also records what is passed to it to forward.
  if ((state & ct::kReply) == 0 || !is_own(inward, kDestination)) return 0;
  if (!trial_) table_.remove(hit.handle, counters_.evicted, counters_);
  return hit.reply ? state : judge_stranger(tracked);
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
  tracked.displaced = {};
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
  settle_side(packets & ~masquerading_, kSource);
  if ((packets & later_fragments_) != 0) [[unlikely]]
    follow_first_fragments(packets);
}

void Tracker::before_action(PacketMask packets, ActionType::Effect effect, bool leaving) noexcept {
  using Effect = ActionType::Effect;
  if (effect == Effect::Routes) routed_ |= packets;
  if (effect == Effect::Wraps) {
    complete(packets);
    // A tunnel has no address to masquerade behind.
    for (const unsigned i : Bits(packets & masquerading_))
      strays_ |= PacketMask{current_[i]->role != TrackedPacket::Role::Member} << i;
    settle_side(packets, kSource);
    masquerading_ &= ~packets;
    watched_ &= ~packets;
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
  if ((kept & (masquerading_ | watched_ | strays_)) != 0) kept = follow_ways_out(kept, drops);
  choosing_ &= ~kept;
  const PacketMask withheld = kept & withheld_;
  for (const unsigned i : Bits(withheld)) drops.add(i, DropCause::NatFiltered);
  if (trial_) return kept & ~withheld;
  const std::span<TrackedPacket> all(tracked_packets_, count_);
  const auto counts = [&](const TrackedPacket& tracked) {
    return (kept >> tracked.packet & 1) != 0 && tracked.reading.shape == Shape::Plain;
  };
  const auto opens = [&](const TrackedPacket& tracked) {
    return tracked.role == TrackedPacket::Role::First && tracked.committed && counts(tracked) &&
           (around_.host == nullptr || burst_->verdict[tracked.packet] != Verdict::Pass ||
            tracked.leaving != tracked.reading.tuple || (wrapped_ >> tracked.packet & 1) != 0);
  };
  for (const TrackedPacket& tracked : all) {
    // For its prefetch, which the choice of a source has done already.
    if (opens(tracked) && tracked.source_range == nullptr) table_.hash(tracked.leaving.inverse());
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
  return kept & ~withheld;
}

Table::Insertion Tracker::insert(TrackedPacket& tracked) noexcept {
  const Tuple& arrived = tracked.reading.tuple;
  const Segment& segment = tracked.reading.segment;
  Connection made{arrived, tracked.leaving.inverse()};
  if (segment.flags != 0) {
    made.progress = segment.has(Segment::kSyn) ? progress::kHandshake : progress::kLoose;
    made.peers[0] = Peer::from(segment);
  }
  if (burst_->verdict[tracked.packet] == Verdict::Pass) made.progress |= progress::kToHost;
  if (tracked.handle.entry != Handle().entry) {
    // XDP may still have the tuple's entry, and carry the new connection's segments too.
    if (const auto closed = table_.read(tracked.handle.entry, tracked.now))
      made.progress |= closed->second.progress & progress::kCarried;
    table_.remove(tracked.handle, counters_.reopened, counters_);
  }
  if (tracked.displaced.entry != Handle().entry)
    table_.remove(tracked.displaced, counters_.evicted, counters_);

  made.traits = tracked.traits | traits_of(arrived, tracked.leaving);
  if ((made.traits & trait::kMapped) != 0) {
    const Mappings::Claim claim = mappings_.claim(arrived, tracked.leaving, burst_->in_port);
    if (claim == Mappings::Claim::Taken) return Table::Insertion::ReplyTaken;
    if (claim == Mappings::Claim::Full) made.traits &= ~trait::kMapped;
  }
  made.expires = expiry_of(*settings_, arrived, made.traits, made.progress, tracked.now);
  const Table::Insertion result = table_.insert(made, tracked.now, counters_, settings_);
  if (result != Table::Insertion::Done && (made.traits & trait::kMapped) != 0)
    mappings_.release(tracked.leaving);
  return result;
}

// Since the look-up, another packet may have recorded the same connection, or taken its translation.
DropCause Tracker::record(TrackedPacket& tracked) noexcept {
  const Tuple& arrived = tracked.reading.tuple;
  if (around_.host != nullptr) around_.host->note_worker_connection();
  constexpr unsigned kMostTries = 64;
  for (unsigned tries = 0; tries < kMostTries; ++tries) {
    const Table::Insertion result = insert(tracked);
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
    if (!choose_source(moved, tracked.source_range != nullptr ? *tracked.source_range : NatRange()) ||
        !redirect(tracked, moved.leaving)) {
      break;
    }
    tracked.traits = moved.traits;
    tracked.displaced = moved.displaced;
  }
  return DropCause::NoNatPort;
}

}  // namespace weir::conntrack
