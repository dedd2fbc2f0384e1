// The part of NAT that depends on where a packet leaves, and so waits until its verdict is final.
#include "weir/modules/conntrack/tracker.h"
#include "weir/packet/unknown_port.h"

namespace weir::conntrack {
namespace {

// As a connection's note.
constexpr Traits kWayToHost = kUnknownPort - 1;
Traits way_out_of(const Burst& burst, unsigned i) {
  return burst.verdict[i] == Verdict::Pass ? kWayToHost : burst.out_port[i];
}

}  // namespace

// Returns the packets that go on.
PacketMask Tracker::follow_ways_out(PacketMask packets, Drops& drops) noexcept {
  const PacketMask strays = enforced_.load(std::memory_order_relaxed) ? packets & strays_ : 0;
  for (const unsigned i : Bits(strays))
    drops.add(i, (notes(i) & ct::kInvalid) != 0 ? DropCause::NatInvalid : DropCause::NoNatAddress);
  packets &= ~strays;
  for (const unsigned i : Bits(packets & present_ & (masquerading_ | watched_))) {
    const DropCause cause = follow_way_out(*current_[i]);
    if (cause == DropCause::None) continue;
    drops.add(i, cause);
    packets &= ~just_packet(i);
  }
  masquerading_ &= ~packets;
  watched_ &= ~packets;
  settle_side(packets, kSource);
  return packets;
}

// For a packet of a masqueraded connection.
bool Tracker::keeps_way_out(const TrackedPacket& tracked) noexcept {
  const unsigned i = tracked.packet;
  const Traits first_way = tracked.traits >> trait::kNoteShift;
  const Traits way = way_out_of(*burst_, i);
  const bool is_whole =
      tracked.reading.shape == Shape::Plain && (burst_->key.word[kWordTag][i] & tag::kFragment) == 0;
  // A choice of ports by flow hashes fragments and errors otherwise than the rest. Routes do not.
  if (!is_whole && (routed_ >> i & 1) == 0 && std::max(way, first_way) < kWayToHost &&
      burst_->verdict[i] == Verdict::Forward)
    burst_->out_port[i] = static_cast<PortIndex>(first_way);
  if (tracked.reading.shape != Shape::Plain) return true;
  if (way_out_of(*burst_, i) != first_way) return false;
  // A hairpinned one has the address of another port.
  const Tuple& arrived = tracked.reading.tuple;
  return !tracked.leaving.differs_at(kSource, arrived) || tracked.leaving.differs_at(kDestination, arrived) ||
         !around_.addresses->is_on_another_vlan(*burst_, i, address_at(tracked.leaving, kSource));
}

DropCause Tracker::follow_way_out(TrackedPacket& tracked) noexcept {
  const unsigned i = tracked.packet;
  const Tuple& arrived = tracked.reading.tuple;
  const bool passed = burst_->verdict[i] == Verdict::Pass;
  if (tracked.role == TrackedPacket::Role::None) return passed ? DropCause::None : DropCause::NoNatAddress;
  if (tracked.role == TrackedPacket::Role::Member) {
    if (keeps_way_out(tracked)) return DropCause::None;
    // The route has moved to another uplink, where this source is wrong. The next packet starts afresh.
    if (!trial_) table_.remove(tracked.handle, counters_.flushed, counters_);
    return DropCause::NoNatAddress;
  }

  // A rule that names the way out would send the inside address there.
  if ((tracked.traits & trait::kTurnedBack) != 0 && !passed && burst_->out_port[i] != tracked.inside_port &&
      burst_->out_port[i] != kUnknownPort)
    return DropCause::NatFiltered;
  if ((masquerading_ >> i & 1) != 0) return masquerade(tracked, *tracked.source_range);
  if (tracked.source_range != nullptr) {
    // This host would not take a packet from its own address.
    if (passed && is_own(tracked.leaving, kDestination) && is_own(tracked.leaving, kSource)) {
      tracked.leaving.set_address(kSource, arrived.address(kSource));
      tracked.leaving.set_port(kSource, arrived.port(kSource));
      tracked.source_range = nullptr;
      tracked.traits &= ~trait::kMapped;
      owed_[kSource] |= just_packet(i);
    }
    return DropCause::None;
  }

  // A forwarded port's server would answer a client of its own subnet directly, and untranslated.
  static constexpr NatRange kHairpin{.kind = NatRange::Masquerade};
  if (passed || burst_->out_port[i] != burst_->in_port || !is_own(arrived, kDestination) ||
      !around_.addresses->are_neighbours(*burst_, i, address_at(arrived, kSource),
                                         address_at(tracked.leaving, kDestination)))
    return DropCause::None;
  tracked.source_range = &kHairpin;
  return masquerade(tracked, kHairpin);
}

DropCause Tracker::masquerade(TrackedPacket& tracked, const NatRange& range) noexcept {
  const unsigned i = tracked.packet;
  const OwnAddresses& own = *around_.addresses;
  const Tuple& arrived = tracked.reading.tuple;
  const IpAddress asked = address_at(arrived, kDestination);
  const IpAddress destination = address_at(tracked.leaving, kDestination);
  const bool passed = burst_->verdict[i] == Verdict::Pass;
  const bool guesses = may_guess_addresses();
  tracked.traits |= trait::kMasqueraded | way_out_of(*burst_, i) << trait::kNoteShift;

  // The kernel would send it on as it is.
  if (passed && !guesses && !own.stays_here(destination)) return DropCause::NoNatAddress;
  if (passed || (!tracked.has_dnat && burst_->out_port[i] == burst_->in_port &&
                 own.are_neighbours(*burst_, i, address_at(arrived, kSource), destination))) {
    tracked.source_range = nullptr;
    notes(i) &= ~ct::kSnat;
    return DropCause::None;
  }

  // One who asks for the public address comes from it too (RFC 4787, REQ-9).
  const std::optional<AddressWords> source = guesses ? OwnAddresses::stand_in(asked.ipv6).words
                                             : tracked.has_dnat && own.has(asked)
                                                 ? asked.words
                                                 : own.source_for(*burst_, i, destination);
  if (!source) return DropCause::NoNatAddress;
  tracked.leaving.set_address(kSource, *source);
  return take_source(tracked, range) ? DropCause::None : DropCause::NoNatPort;
}

}  // namespace weir::conntrack
