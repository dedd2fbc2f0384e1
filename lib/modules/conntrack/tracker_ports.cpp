// The choice of a connection's outside address and port.
#include "weir/modules/conntrack/tracker.h"

namespace weir::conntrack {
namespace {

bool have_one_source(const Tuple& one, const Tuple& other) {
  return one.kind == other.kind && !one.differs_at(kSource, other);
}

}  // namespace

// A socket has one port to itself while there are any. Then connections to different destinations share
// ports (RFC 7857, section 3), and at last a spent connection gives up its own.
bool Tracker::choose_source(TrackedPacket& tracked, const NatRange& range) noexcept {
  NatChoices choices(range, kSource, tracked.reading.tuple, tracked.leaving, around_.port_secret);
  Tuple choice;
  tracked.traits &= ~trait::kMapped;
  tracked.displaced = {};
  if (tracked.source_range != nullptr && tracked.leaving.has_movable_port(kSource) &&
      choose_mapped(tracked, range, choices, choice)) {
    tracked.traits |= trait::kMapped;
  } else if (!choose_shared(tracked, range, choices, choice)) {
    return false;
  }
  tracked.leaving = choice;
  return true;
}

bool Tracker::choose_mapped(const TrackedPacket& tracked, const NatRange& range, NatChoices& choices,
                            Tuple& choice) noexcept {
  const Tuple& arrived = tracked.reading.tuple;
  const auto is_mapping = [&](unsigned i) { return (current_[i]->traits & trait::kMapped) != 0; };
  Table::Hit holder;
  choices.preferred(choice);
  std::optional<uint32_t> port = mappings_.port_of(arrived, choice);
  for (const unsigned i : Bits(port ? 0 : packets_with(inside_ports_, arrived.port(kSource)) & choosing_)) {
    const TrackedPacket& other = *current_[i];
    if (is_mapping(i) && have_one_source(other.reading.tuple, arrived) &&
        other.leaving.address(kSource) == choice.address(kSource))
      port = outside_ports_[i];
  }
  if (port) {
    choice.set_port(kSource, *port);
    return range.allows_port(*port) && !is_hosts_port(choice, range) && is_free(tracked, choice, holder);
  }

  // A search that fails is long, so it is not made again within the tick.
  const uint64_t pool = mix_address(choice.address(kSource), uint64_t{range.first_port} << 32 | choice.kind);
  uint64_t& crowded = crowded_[pool >> 61];
  if (crowded == pool + tracked.now + 1) return false;
  while (choices.next_port(choice)) {
    if (is_hosts_port(choice, range) || mappings_.owner_of(choice)) continue;
    bool is_chosen = false;
    for (const unsigned i : Bits(packets_with(outside_ports_, choice.port(kSource)) & choosing_))
      is_chosen = is_chosen || (is_mapping(i) && have_one_source(current_[i]->leaving, choice));
    if (!is_chosen && is_free(tracked, choice, holder)) return true;
  }
  crowded = pool + tracked.now + 1;
  return false;
}

bool Tracker::choose_shared(TrackedPacket& tracked, const NatRange& range, NatChoices& choices,
                            Tuple& choice) noexcept {
  constexpr Tick kTimeWait = 60 * kTicksInSecond;   // as long as a Linux server refuses the tuple
  constexpr Tick kLateAnswer = 5 * kTicksInSecond;  // a resolver gives up on a second question by then
  constexpr unsigned kTriesBeforeDisplacing = 32;
  choices.restart();
  std::optional<Tuple> spent;
  Handle its_holder;
  for (unsigned tries = 0; !(spent && tries >= kTriesBeforeDisplacing) && choices.next(choice); ++tries) {
    Table::Hit holder;
    if (tracked.source_range != nullptr && is_hosts_port(choice, range)) continue;
    if (is_free(tracked, choice, holder)) return true;
    const bool may_yield = holder.reply && (choice.is_tcp() || (holder.traits & trait::kQuestion) != 0);
    if (may_yield && is_spent(*settings_, choice, holder.traits, holder.progress, holder.expires, tracked.now,
                              choice.is_tcp() ? kTimeWait : kLateAnswer)) {
      spent = choice;
      its_holder = holder.handle;
    }
  }
  if (!spent) return false;
  choice = *spent;
  tracked.displaced = its_holder;
  return true;
}

// A range of ports that the rule names is used even where the kernel picks its own from it.
bool Tracker::is_hosts_port(const Tuple& leaving, const NatRange& range) const noexcept {
  if (around_.addresses == nullptr || leaving.is_icmp() || !leaving.has_movable_port(kSource)) return false;
  const HostPorts& ports = around_.addresses->ports;
  const uint32_t port = leaving.port(kSource);
  return ((range.ports == 0 && ports.is_ephemeral(port)) || ports.is_bound(leaving.protocol(), port)) &&
         is_own(leaving, kSource);
}

// Whether answers to `leaving` would be nobody else's. If a recorded connection has them, that is `holder`.
bool Tracker::is_free(const TrackedPacket& tracked, const Tuple& leaving, Table::Hit& holder) const noexcept {
  for (const unsigned i : Bits(packets_with(outside_ports_, leaving.port(kSource)) & choosing_)) {
    if (current_[i]->leaving == leaving) return current_[i]->reading.tuple == tracked.reading.tuple;
  }
  const Tuple reply = leaving.inverse();
  if (table_.find(reply, tracked.now, holder)) return holder.other == tracked.reading.tuple;
  return around_.host == nullptr || !is_own(leaving, kSource) ||
         around_.host->state_of({.tuple = reply, .shape = Shape::Plain}) == 0;
}

}  // namespace weir::conntrack
