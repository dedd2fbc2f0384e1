// The actions, and the choice of a translation.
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

void Tracker::translate(PacketMask packets, Side side, const NatRange& range, Drops& drops) noexcept {
  look_up_outermost(packets);
  for (const unsigned i : Bits(packets)) {
    const bool present = (present_ >> i & 1) != 0;
    if (present && !range.fits(current_[i]->reading.tuple)) continue;
    // It would otherwise leave with the address that was to be hidden.
    if ((notes(i) & ct::kInvalid) != 0) drops.add(i, DropCause::NatInvalid);
    if (!present || current_[i]->role == TrackedPacket::Role::None) continue;

    TrackedPacket& tracked = *current_[i];
    const bool is_chosen = tracked.role == TrackedPacket::Role::Member ||
                           (side == kSource ? tracked.source_range != nullptr : tracked.has_dnat);
    if (!is_chosen) {
      if (!choose(tracked, side, range)) {
        drops.add(i, DropCause::NoNatPort);
        continue;
      }
      tracked.committed = true;
      owed_[side] |= PacketMask{1} << i;
      if (side == kSource) {
        tracked.source_range = &range;
        tracked.leaving_hash = table_.hash(tracked.leaving.inverse());
        choosing_ |= PacketMask{1} << i;
      } else {
        tracked.has_dnat = true;
      }
    }
    if (tracked.leaving.differs_at(side, tracked.reading.tuple))
      notes(i) |= side == kSource ? ct::kSnat : ct::kDnat;
    settle_side(PacketMask{1} << i, side);
  }
}

// A destination is never refused: if it makes two connections alike, the source port gives way.
bool Tracker::choose(TrackedPacket& tracked, Side side, const NatRange& range) noexcept {
  Tuple from = tracked.leaving;
  from.set_port(side, tracked.reading.tuple.port(side));
  NatChoices choices(range, side, tracked.reading.tuple, from);
  for (Tuple choice; choices.next(choice);) {
    if (side == kSource && !is_free(tracked, choice)) continue;
    tracked.leaving = choice;
    return true;
  }
  return false;
}

bool Tracker::is_free(const TrackedPacket& tracked, const Tuple& leaving) const noexcept {
  const Tuple reply = leaving.inverse();
  const uint64_t hashed = table_.hash(reply);
  for (const unsigned i : Bits(choosing_)) {
    const TrackedPacket& other = *current_[i];
    if (other.leaving_hash == hashed && other.leaving == leaving)
      return other.reading.tuple == tracked.reading.tuple;
  }
  Table::Hit hit;
  return !table_.find(reply, hashed, tracked.now, hit) || hit.other == tracked.reading.tuple;
}

// The table does not yet know a connection that began in this burst, and a rule on ports misses its later
// fragments.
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
