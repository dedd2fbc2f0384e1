#include "weir/modules/route/table/tables.h"

#include "weir/packet/ether.h"

namespace weir::route {
namespace {

// In the order of Way.
constexpr NextHop kBareHops[] = {{Way::Forward}, {Way::Host},        {Way::Kernel},    {Way::Blackhole},
                                 {Way::NoRoute}, {Way::Unreachable}, {Way::Prohibited}};

const NextHop* bare_hop(Way way) { return &kBareHops[static_cast<unsigned>(way)]; }

bool is_selected(const PolicyRule& rule, const Query& query, unsigned i, bool ipv6) {
  const uint32_t tag = query.now[kWordTag][i];
  const uint32_t ports[] = {query.source_columns(i)[kWordPorts][i] >> 16, query.now[kWordPorts][i] & 0xffff};
  bool holds = rule.from.contains(query.source(i, ipv6)) && rule.to.contains(query.destination(i, ipv6)) &&
               rule.in_link.value_or(query.in_links[i]) == query.in_links[i] &&
               (rule.protocol == 0 || rule.protocol == (tag & tag::kProtocol));
  for (unsigned side = 0; side < 2; ++side) {
    if (rule.last_port[side] == 0) continue;
    holds &= (tag & tag::kPorts) != 0 && ports[side] >= rule.first_port[side] &&
             ports[side] <= rule.last_port[side];
  }
  return holds != rule.inverted;
}

// By the addresses, as Linux does by default: fragments stay with their flow, and NAT can foresee the choice.
// A tunnel has only two addresses, so its ports count too.
[[gnu::noinline]] const NextHop* choose_hop(const Route& route, const Query& query, unsigned i, bool ipv6) {
  const bool by_ports = query.in_links[i] == kLoopback && (query.now[kWordTag][i] & tag::kPorts) != 0;
  // Routers behind each other must not all choose alike.
  const uint64_t seed = route.first.source_mac + (by_ports ? query.now[kWordPorts][i] : 0);
  const auto hash = static_cast<uint32_t>(
      mix_address(query.destination(i, ipv6), mix_address(query.source(i, ipv6), seed)) >> 32);
  if (hash <= route.first.last_hash) return &route.first;
  return &*std::partition_point(route.others.begin(), route.others.end(),
                                [&](const NextHop& hop) { return hop.last_hash < hash; });
}

}  // namespace

Tables::Tables(unsigned workers) : waiting_room(workers) {}

void Tables::find_hops(const Host& host, const Query& query, PacketMask packets, bool ipv6,
                       const NextHop** hops) const noexcept {
  const std::vector<PolicyRule>& rules = host.rules[ipv6];
  PacketMask skipping = 0;
  size_t resume_at[kMaxBurst];
  KeyColumn leaves;
  for (size_t at = 0; at < rules.size() && packets != 0; ++at) {
    const PolicyRule& rule = rules[at];
    for (const unsigned i : Bits(skipping)) skipping &= ~(PacketMask{resume_at[i] == at} << i);
    PacketMask selected = packets & ~skipping;
    for (const unsigned i : Bits(rule.for_all ? 0 : selected))
      selected &= ~(PacketMask{!is_selected(rule, query, i, ipv6)} << i);

    if (rule.does == PolicyRule::Does::GoTo) {
      for (const unsigned i : Bits(selected)) resume_at[i] = rule.next_rule;
      skipping |= selected;
    } else if (rule.does == PolicyRule::Does::Decide) {
      for (const unsigned i : Bits(selected)) hops[i] = bare_hop(rule.way);
      packets &= ~selected;
    } else {
      const PacketMask hits = rule.table->find_all(query.now + kWordDst0, selected, leaves);
      packets &= ~hits;
      PacketMask special = rule.longest_suppressed >= 0 ? hits : 0;
      for (const unsigned i : Bits(hits)) {
        const Route& found = route(Leaf{leaves[i]}.route());
        hops[i] = &found.first;
        if (found.first.last_hash != UINT32_MAX) hops[i] = choose_hop(found, query, i, ipv6);
        if (found.first.way == Way::Throw) [[unlikely]]
          special |= just_packet(i);
      }
      for (const unsigned i : Bits(special)) {
        const bool is_suppressed = static_cast<int>(Leaf{leaves[i]}.length()) <= rule.longest_suppressed;
        if (hops[i]->way == Way::Throw || (is_suppressed && hops[i]->way < Way::Blackhole))
          packets |= just_packet(i);
      }
    }
  }
  for (const unsigned i : Bits(packets)) hops[i] = bare_hop(Way::NoRoute);
}

const NextHop& Tables::find_hop(const IpAddress& destination) const noexcept {
  KeyColumn columns[kWordDst3 + 1] = {};
  for (unsigned part = 0; part < 4; ++part) columns[kWordDst0 + 2 * part][0] = destination.words[part];
  const NextHop* hop = nullptr;
  find_hops(host(), {columns, columns, 0, &kLoopback}, just_packet(0), destination.ipv6, &hop);
  return *hop;
}

const Entrance* Tables::find_entrance(const Host& host, PortIndex port, const uint8_t* frame,
                                      bool any_mac) noexcept {
  uint32_t vlans = 0;
  for (unsigned at = 12; at < 20 && ether::is_vlan(load_be16(frame + at)); at += 4) {
    // A tag without an id carries only a priority.
    if (const uint32_t id = load_be16(frame + at + 2) & 0xfff; id != 0) vlans = vlans << 12 | id;
  }
  const uint64_t mac = load_unaligned<uint64_t>(frame) << 16 >> 16;
  const Entrance* first = nullptr;
  for (const Entrance& entrance : host.entrances[port]) {
    if (entrance.vlans != vlans) continue;
    if (entrance.mac == mac) return &entrance;
    if (first == nullptr) first = &entrance;
  }
  return any_mac ? first : nullptr;
}

std::optional<AddressWords> Tables::own_address(const Host& host, unsigned link,
                                                const IpAddress& peer) noexcept {
  const auto is_unique_local = [](const IpAddress& address) {
    return address.ipv6 && address.words[0] >> 25 == 0xfc >> 1;
  };
  std::optional<AddressWords> best;
  int best_score = -1;
  for (const OwnAddress& own : host.addresses) {
    if (own.address.ipv6 != peer.ipv6) continue;
    const int score = (own.link == link ? 4 : 0) + (own.subnet.contains(peer.words) ? 2 : 0) +
                      (is_unique_local(own.address) == is_unique_local(peer) ? 1 : 0);
    if (score <= best_score) continue;
    best = own.address.words;
    best_score = score;
  }
  return best;
}

void Tables::publish(std::shared_ptr<const Host> host) {
  host_.store(host.get(), std::memory_order_release);
  reclaimer.retire_object(std::exchange(held_host_, std::move(host)));
}

void Tables::publish(uint32_t number, const Route* route) {
  routes_.cover(number);
  routes_[number].store(route, std::memory_order_release);
}

}  // namespace weir::route
