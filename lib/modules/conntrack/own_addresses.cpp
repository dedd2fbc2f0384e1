#include "weir/modules/conntrack/own_addresses.h"

#include "weir/modules/route/table/tables.h"

namespace weir::conntrack {
namespace {

using route::OwnAddress;

bool is_in_subnet(const OwnAddress& own, const IpAddress& address) {
  return own.address.ipv6 == address.ipv6 && own.subnet.contains(address.words);
}

bool is_link_of(const std::vector<route::Entrance>& entrances, unsigned link) {
  return std::ranges::count(entrances, link, &route::Entrance::link) != 0;
}

// No link has the index 0.
unsigned leaving_link(const route::Host& host, const Burst& burst, unsigned i) {
  if (burst.out_port[i] >= host.entrances.size()) return 0;
  // A leaving frame's source MAC address tells its interface, as an arriving one's destination does.
  uint8_t head[22] = {};
  std::memcpy(head, burst.data[i], std::min<size_t>(sizeof head, burst.length[i]));
  std::memcpy(head, head + 6, 6);
  const route::Entrance* const entrance = route::Tables::find_entrance(host, burst.out_port[i], head, true);
  return entrance != nullptr ? entrance->link : 0;
}

// Multicast, the limited broadcast, and link-local addresses.
bool is_never_routed(const IpAddress& address) {
  const uint32_t first = address.words[0];
  return address.ipv6 ? first >> 24 == 0xff || first >> 22 == 0xfe80 >> 6 : first >= 0xe0000000;
}

}  // namespace

bool OwnAddresses::known() const noexcept {
  return tables_.load(std::memory_order_acquire) != nullptr && tables().known();
}

std::vector<IpAddress> OwnAddresses::all() const {
  std::vector<IpAddress> addresses;
  if (!known()) return addresses;
  for (const OwnAddress& own : tables().host().addresses) addresses.push_back(own.address);
  return addresses;
}

bool OwnAddresses::has(const IpAddress& address) const noexcept {
  return known() && std::ranges::any_of(tables().host().addresses,
                                        [&](const OwnAddress& own) { return own.address == address; });
}

bool OwnAddresses::has_on(PortIndex port, const IpAddress& address) const noexcept {
  if (!known()) return false;
  const route::Host& host = tables().host();
  return std::ranges::any_of(host.addresses, [&](const OwnAddress& own) {
    return own.address == address && is_link_of(host.entrances[port], own.link);
  });
}

bool OwnAddresses::stays_here(const IpAddress& destination) const noexcept {
  if (is_never_routed(destination) || has(destination)) return true;
  if (!known()) return false;
  const route::Host& host = tables().host();
  const auto is_beside_the_ports = [&](const OwnAddress& own) {
    return is_in_subnet(own, destination) && std::ranges::none_of(host.entrances, [&](const auto& of_port) {
             return is_link_of(of_port, own.link);
           });
  };
  return tables().find_hop(destination).way == route::Way::Host ||
         std::ranges::any_of(host.addresses, is_beside_the_ports);
}

bool OwnAddresses::is_on_another_vlan(const Burst& burst, unsigned i,
                                      const IpAddress& address) const noexcept {
  if (!known()) return false;
  const route::Host& host = tables().host();
  const PortIndex port = burst.out_port[i];
  if (port >= host.entrances.size() || host.entrances[port].size() < 2) return false;
  const unsigned link = leaving_link(host, burst, i);
  return std::ranges::none_of(
      host.addresses, [&](const OwnAddress& own) { return own.link == link && own.address == address; });
}

bool OwnAddresses::are_neighbours(const Burst& burst, unsigned i, const IpAddress& one,
                                  const IpAddress& other) const noexcept {
  if (!known()) return false;
  const route::Host& host = tables().host();
  return std::ranges::any_of(host.addresses, [&](const OwnAddress& own) {
    return is_in_subnet(own, one) && is_in_subnet(own, other) && own.link == leaving_link(host, burst, i);
  });
}

std::optional<AddressWords> OwnAddresses::source_for(const Burst& burst, unsigned i,
                                                     const IpAddress& destination) const noexcept {
  if (!known()) return std::nullopt;
  const route::Host& host = tables().host();
  const unsigned link = leaving_link(host, burst, i);
  const auto is_candidate = [&](const OwnAddress& own) {
    return own.link == link && own.address.ipv6 == destination.ipv6;
  };
  const auto candidates = std::ranges::count_if(host.addresses, is_candidate);
  if (candidates == 0) return std::nullopt;
  if (candidates == 1 || destination.ipv6) return route::Tables::own_address(host, link, destination);
  // As in Linux, the one in the next hop's subnet.
  const route::NextHop& hop = tables().find_hop(destination);
  const bool by_gateway = hop.link == link && hop.gateway != nullptr && !hop.gateway->place.address.ipv6;
  return route::Tables::own_address(host, link, by_gateway ? hop.gateway->place.address : destination);
}

}  // namespace weir::conntrack
