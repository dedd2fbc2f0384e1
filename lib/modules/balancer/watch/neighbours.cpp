#include "weir/modules/balancer/watch/neighbours.h"

#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include "weir/modules/balancer/watch/routing_socket.h"

namespace weir::balance {
namespace {

struct OnLink {
  int ifindex = 0;
  Address address;
  auto operator<=>(const OnLink&) const = default;
};

struct NeighbourEntry {
  uint16_t state = 0;
  std::optional<uint64_t> mac;
};

// Empty if the message has no such attribute.
template <class Header>
ByteView find_attribute(const nlmsghdr& message, uint16_t type) {
  const auto* const end = static_cast<const char*>(mnl_nlmsg_get_payload_tail(&message));
  for (const auto* at = static_cast<const nlattr*>(mnl_nlmsg_get_payload_offset(&message, sizeof(Header)));
       mnl_attr_ok(at, static_cast<int>(end - reinterpret_cast<const char*>(at))); at = mnl_attr_next(at)) {
    if (mnl_attr_get_type(at) == type)
      return {static_cast<const char*>(mnl_attr_get_payload(at)), mnl_attr_get_payload_len(at)};
  }
  return {};
}

std::optional<Address> address_in(ByteView bytes) {
  if (bytes.size() != 4 && bytes.size() != 16) return std::nullopt;
  return Address::from_wire(bytes.data(), bytes.size() == 16);
}

std::optional<OnLink> find_on_link(const Hop& hop) {
  NetlinkRequest request(RTM_GETROUTE, 0);
  auto& header = request.put_header<rtmsg>();
  header.rtm_family = family_of(hop.address);
  header.rtm_dst_len = hop.address.ipv6 ? 128 : 32;
  put_address(request, RTA_DST, hop.address);
  std::optional<OnLink> found;
  const bool answered = request.send([&](const nlmsghdr& reply) {
    const ByteView iface = find_attribute<rtmsg>(reply, RTA_OIF);
    if (static_cast<const rtmsg*>(mnl_nlmsg_get_payload(&reply))->rtm_type != RTN_UNICAST ||
        iface.size() != 4)
      return;
    std::optional<Address> gateway = address_in(find_attribute<rtmsg>(reply, RTA_GATEWAY));
    if (const ByteView via = find_attribute<rtmsg>(reply, RTA_VIA); !via.empty())
      gateway = address_in(via.substr(sizeof(rtvia)));
    if (hop.routed || !gateway)
      found = OnLink{load_unaligned<int>(iface.data()), gateway.value_or(hop.address)};
  });
  return answered ? found : std::nullopt;
}

std::optional<std::map<OnLink, NeighbourEntry>> read_neighbour_table() {
  NetlinkRequest request(RTM_GETNEIGH, NLM_F_DUMP);
  request.put_header<ndmsg>();
  std::map<OnLink, NeighbourEntry> table;
  const bool answered = request.send([&](const nlmsghdr& reply) {
    const auto& header = *static_cast<const ndmsg*>(mnl_nlmsg_get_payload(&reply));
    const std::optional<Address> address = address_in(find_attribute<ndmsg>(reply, NDA_DST));
    if (!address) return;
    NeighbourEntry& entry = table[{header.ndm_ifindex, *address}];
    entry.state = header.ndm_state;
    const ByteView mac = find_attribute<ndmsg>(reply, NDA_LLADDR);
    if (mac.size() == 6) entry.mac = uint64_t{load_be32(mac.data())} << 16 | load_be16(mac.data() + 4);
    if (entry.mac == 0) entry.mac.reset();
  });
  return answered ? std::optional(std::move(table)) : std::nullopt;
}

bool solicit(const OnLink& neighbour) {
  NetlinkRequest request(RTM_NEWNEIGH, NLM_F_CREATE);
  auto& header = request.put_header<ndmsg>();
  header.ndm_family = family_of(neighbour.address);
  header.ndm_ifindex = neighbour.ifindex;
  header.ndm_flags = NTF_USE;
  put_address(request, NDA_DST, neighbour.address);
  return request.send();
}

}  // namespace

std::map<Hop, std::optional<uint64_t>> Neighbours::resolve(const std::set<Hop>& hops) {
  constexpr std::chrono::seconds kPatience{2};
  std::erase_if(known_, [&](const auto& entry) { return !hops.contains(entry.first); });
  auto table = hops.empty() ? std::nullopt : read_neighbour_table();
  std::map<Hop, std::optional<uint64_t>> macs;
  waiting_ = false;
  for (const Hop& hop : hops) {
    Known& known = known_[hop];
    const std::optional<OnLink> neighbour = find_on_link(hop);
    if (neighbour && table) {
      NeighbourEntry& entry = (*table)[*neighbour];
      if (entry.mac) known.mac = entry.mac;
      // Soliciting a permanent entry would make it an ordinary one.
      if ((entry.state == NUD_NONE || (entry.state & (NUD_STALE | NUD_FAILED)) != 0) && solicit(*neighbour))
        entry.state = NUD_INCOMPLETE;
    }
    if (known.mac || !neighbour || std::chrono::steady_clock::now() > known.since + kPatience) {
      macs.emplace(hop, known.mac);
    } else {
      waiting_ = true;
    }
  }
  return macs;
}

std::optional<std::set<Address>> own_addresses() {
  NetlinkRequest request(RTM_GETADDR, NLM_F_DUMP);
  request.put_header<ifaddrmsg>();
  std::set<Address> addresses;
  const bool answered = request.send([&](const nlmsghdr& reply) {
    // On a link to one peer, IFA_ADDRESS is the peer's.
    std::optional<Address> address = address_in(find_attribute<ifaddrmsg>(reply, IFA_LOCAL));
    if (!address) address = address_in(find_attribute<ifaddrmsg>(reply, IFA_ADDRESS));
    if (address) addresses.insert(*address);
  });
  return answered ? std::optional(std::move(addresses)) : std::nullopt;
}

}  // namespace weir::balance
