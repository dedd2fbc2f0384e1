// The actions.
#include "weir/modules/conntrack/rewrite.h"
#include "weir/modules/conntrack/tracker.h"

namespace weir::conntrack {

// An action means the headers that are outermost now, though ct_state is that of a wrapped packet.
void Tracker::look_up_outermost(PacketMask packets) noexcept {
  const PacketMask afresh = packets & wrapped_;
  looked_ &= ~afresh;
  wrapped_ &= ~afresh;
  choosing_ &= ~afresh;
  look_up(packets);
}

void Tracker::commit(PacketMask packets) noexcept {
  look_up_outermost(packets);
  for (const unsigned i : Bits(packets & present_)) current_[i]->committed = true;
}

PacketMask Tracker::addressed_to(PacketMask packets, PortIndex port) noexcept {
  look_up_outermost(packets);
  PacketMask found = 0;
  for (const unsigned i : Bits(packets & present_)) {
    const IpAddress destination = address_at(current_[i]->reading.tuple, kDestination);
    const bool is_ports = may_guess_addresses() ? burst_->in_port == port ||
                                                      destination == OwnAddresses::stand_in(destination.ipv6)
                                                : around_.addresses->has_on(port, destination);
    found |= PacketMask{is_ports} << i;
  }
  return found;
}

void Tracker::translate(PacketMask packets, Side side, const NatRange& range, Drops& drops) noexcept {
  using Role = TrackedPacket::Role;
  look_up_outermost(packets);
  PacketMask translated = 0;
  PacketMask starting = 0;
  for (const unsigned i : Bits(packets)) {
    const bool present = (present_ >> i & 1) != 0;
    if (present && !range.fits(current_[i]->reading.tuple)) continue;
    // It would otherwise leave with the address that was to be hidden.
    if ((notes(i) & ct::kInvalid) != 0) {
      drops.add(i, DropCause::NatInvalid);
      continue;
    }
    if (!present) continue;
    const TrackedPacket& tracked = *current_[i];
    if (tracked.role == Role::None) {
      // The host's table knows it, and so it should be for the host.
      if (range.kind == NatRange::Masquerade && (notes(i) & ct::kReply) == 0) masquerading_ |= just_packet(i);
      continue;
    }
    translated |= just_packet(i);
    if (tracked.role == Role::Member ||
        (side == kSource ? tracked.source_range != nullptr : tracked.has_dnat))
      continue;
    starting |= just_packet(i);
    if (side == kSource && range.kind != NatRange::Masquerade) prefetch_choice(tracked, range);
  }
  for (const unsigned i : Bits(starting)) {
    if (start_translation(*current_[i], side, range)) continue;
    drops.add(i, DropCause::NoNatPort);
    translated &= ~just_packet(i);
  }
  for (const unsigned i : Bits(translated)) {
    const TrackedPacket& tracked = *current_[i];
    const bool waits = side == kSource && (masquerading_ >> i & 1) != 0;
    if (tracked.leaving.differs_at(side, tracked.reading.tuple) || (waits && tracked.role == Role::First))
      notes(i) |= side == kSource ? ct::kSnat : ct::kDnat;
    if ((tracked.traits & trait::kTurnedBack) == 0) continue;
    notes(i) |= ct::kDnat;
    settle_side(just_packet(i), kDestination);
  }
  settle_side(side == kSource ? translated & ~masquerading_ : translated, side);
}

// A destination is never refused: if it makes two connections alike, the source port gives way.
bool Tracker::start_translation(TrackedPacket& tracked, Side side, const NatRange& range) noexcept {
  const PacketMask own = just_packet(tracked.packet);
  tracked.committed = true;
  watched_ |= own;
  if (side == kDestination) {
    Tuple choice;
    NatChoices(range, side, tracked.reading.tuple, tracked.leaving, 0).next(choice);
    tracked.leaving = choice;
    tracked.has_dnat = true;
    owed_[kDestination] |= own;
    return true;
  }
  tracked.source_range = &range;
  if (!tracked.has_dnat && mappings_.may_be_outside(tracked.leaving, kDestination)) turn_back(tracked);
  if (range.kind != NatRange::Masquerade) return take_source(tracked, range);
  masquerading_ |= own;
  return true;
}

// Hairpinning: a packet from inside to another inside socket's mapping goes to that socket.
void Tracker::turn_back(TrackedPacket& tracked) noexcept {
  Tuple& leaving = tracked.leaving;
  if (leaving.is_icmp() || !leaving.has_movable_port(kDestination)) return;
  const std::optional<Mappings::Owner> owner = mappings_.owner_of(leaving.inverse());
  if (!owner || owner->address == leaving.address(kDestination)) return;
  if (is_own(leaving, kDestination) &&
      around_.addresses->ports.is_bound(leaving.protocol(), leaving.port(kDestination)))
    return;
  leaving.set_address(kDestination, owner->address);
  leaving.set_port(kDestination, owner->port);
  tracked.has_dnat = true;
  tracked.inside_port = owner->in_port;
  tracked.traits |= trait::kTurnedBack;
  owed_[kDestination] |= just_packet(tracked.packet);
  if (owner->in_port == burst_->in_port) return;
  // The rules may keep the two networks apart, so this one is filtered as an outsider is.
  tracked.traits |= trait::kWithheld;
  withheld_ |= just_packet(tracked.packet);
}

void Tracker::prefetch_choice(const TrackedPacket& tracked, const NatRange& range) const noexcept {
  Tuple likely;
  NatChoices(range, kSource, tracked.reading.tuple, tracked.leaving, 0).preferred(likely);
  mappings_.prefetch(tracked.reading.tuple, likely);
  table_.hash(likely.inverse());
}

bool Tracker::take_source(TrackedPacket& tracked, const NatRange& range) noexcept {
  if (!choose_source(tracked, range)) return false;
  const unsigned i = tracked.packet;
  owed_[kSource] |= just_packet(i);
  choosing_ |= just_packet(i);
  inside_ports_[i] = tracked.reading.tuple.port(kSource);
  outside_ports_[i] = tracked.leaving.port(kSource);
  return true;
}

// The table does not yet know a connection that began in this burst, and its later fragments must get the
// same translation.
void Tracker::follow_first_fragments(PacketMask packets) noexcept {
  for (const unsigned i : Bits(packets & later_fragments_ & present_)) {
    TrackedPacket& later = *current_[i];
    if (later.role != TrackedPacket::Role::First || later.reading.shape != Shape::LaterFragment) continue;
    const TrackedPacket* const first =
        std::find_if(tracked_packets_, &later, [&](const TrackedPacket& other) {
          return other.reading.shape == Shape::Plain && other.reading.tuple == later.reading.tuple &&
                 other.leaving != other.reading.tuple;
        });
    if (first != &later) redirect(later, first->leaving);
  }
}

// False if the packet has been wrapped or unwrapped since.
bool Tracker::redirect(TrackedPacket& tracked, const Tuple& leaving) noexcept {
  const unsigned i = tracked.packet;
  if (leaving == tracked.leaving) return true;
  if ((present_ >> i & 1) == 0 || current_[i] != &tracked) return false;
  for (const Side side : {kSource, kDestination}) {
    if (leaving.differs_at(side, tracked.leaving)) rewrite_side(*burst_, i, tracked.reading, side, leaving);
  }
  tracked.leaving = leaving;
  return true;
}

}  // namespace weir::conntrack
