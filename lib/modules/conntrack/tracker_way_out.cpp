// The part of NAT that depends on where a packet leaves, and so waits until its verdict is final.
#include "weir/modules/conntrack/tracker.h"
#include "weir/packet/ether.h"
#include "weir/packet/unknown_port.h"

namespace weir::conntrack {
namespace {

// The port and its VLAN, as a connection's note.
Traits way_out_of(const Burst& burst, unsigned i) {
  constexpr Traits kToHost = 0xfe;
  if (burst.verdict[i] == Verdict::Pass) return kToHost << trait::kNoteShift;
  const uint8_t* const frame = burst.data[i];
  const uint32_t vlan = ether::is_vlan(load_be16(frame + 12)) ? load_be16(frame + 14) & 0xfff : 0;
  return (burst.out_port[i] + 37 * vlan) % kToHost << trait::kNoteShift;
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

DropCause Tracker::follow_way_out(TrackedPacket& tracked) noexcept {
  const unsigned i = tracked.packet;
  const Tuple& arrived = tracked.reading.tuple;
  const bool passed = burst_->verdict[i] == Verdict::Pass;
  if (tracked.role == TrackedPacket::Role::None) return passed ? DropCause::None : DropCause::NoNatAddress;
  if (tracked.role == TrackedPacket::Role::Member) {
    if (tracked.reading.shape != Shape::Plain ||
        (tracked.traits ^ way_out_of(*burst_, i)) >> trait::kNoteShift == 0)
      return DropCause::None;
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
  tracked.traits |= trait::kMasqueraded | way_out_of(*burst_, i);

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
