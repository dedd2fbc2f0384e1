#include "weir/netdev/routing.h"

#include <sys/socket.h>

#include <linux/fib_rules.h>
#include <linux/if.h>
#include <linux/nexthop.h>
#include <linux/rtnetlink.h>

#include <cerrno>

#include "weir/base/error.h"
#include "weir/netdev/netlink.h"
#include "weir/netdev/routing_messages.h"

namespace weir {
namespace {

// False if the table changed meanwhile. A kernel that was built without the table has an empty one.
template <class Header>
bool dump_table(uint16_t type, const std::function<void(const nlmsghdr&)>& visit) {
  NetlinkRequest request(type, NLM_F_DUMP);
  request.put_header<Header>();
  if (request.send(visit) || errno == EOPNOTSUPP || errno == EAFNOSUPPORT) return true;
  if (errno != EINTR) throw_errno("cannot read the kernel's routing tables");
  return false;
}

template <class Header, class Entry>
std::vector<Entry> read_whole_table(uint16_t type, std::optional<Entry> (*parse)(const nlmsghdr&)) {
  for (;;) {
    std::vector<Entry> entries;
    const auto take = [&](const nlmsghdr& message) {
      if (std::optional<Entry> entry = parse(message)) entries.push_back(std::move(*entry));
    };
    if (dump_table<Header>(type, take)) return entries;
  }
}

void take_news(const nlmsghdr& message, RoutingNews& news) {
  const uint16_t type = message.nlmsg_type;
  if (type == RTM_NEWROUTE || type == RTM_DELROUTE) {
    if (auto route = parse_route_message(message)) news.routes.push_back(std::move(*route));
    return;
  }
  if (type == RTM_NEWNEIGH || type == RTM_DELNEIGH) {
    if (const auto neighbour = parse_neighbour_message(message)) news.neighbours.push_back(*neighbour);
    return;
  }
  if (type == RTM_GETNEIGH) return;  // a question to an ARP daemon
  news.setup_changed = true;
  if (type == RTM_DELNEXTHOP || (type == RTM_DELADDR && header_of<ifaddrmsg>(message).ifa_family == AF_INET))
    news.lost_address_or_nexthop = true;
  if (type != RTM_NEWLINK && type != RTM_DELLINK) return;
  const auto& link = header_of<ifinfomsg>(message);
  if (type == RTM_DELLINK || (link.ifi_flags & IFF_LOWER_UP) == 0) news.links_down.push_back(link.ifi_index);
}

}  // namespace

const Link* KernelSetup::find_link(unsigned index) const {
  const auto found =
      std::partition_point(links.begin(), links.end(), [&](const Link& link) { return link.index < index; });
  return found != links.end() && found->index == index ? &*found : nullptr;
}

KernelSetup read_kernel_setup() {
  KernelSetup setup{.links = all_links(),
                    .addresses = read_whole_table<ifaddrmsg>(RTM_GETADDR, parse_address_message),
                    .rules = read_whole_table<fib_rule_hdr>(RTM_GETRULE, parse_rule_message)};
  const auto take = [&](const nlmsghdr& message) { setup.nexthops.insert(parse_nexthop_message(message)); };
  while (!dump_table<nhmsg>(RTM_GETNEXTHOP, take)) setup.nexthops.clear();
  return setup;
}

bool read_routes(const std::function<void(const KernelRoute&)>& visit) {
  return dump_table<rtmsg>(RTM_GETROUTE, [&](const nlmsghdr& message) {
    if (const std::optional<KernelRoute> route = parse_route_message(message)) visit(*route);
  });
}

std::vector<KernelNeighbour> read_neighbours() {
  return read_whole_table<ndmsg>(RTM_GETNEIGH, parse_neighbour_message);
}

bool solicit_neighbour(unsigned link, const IpAddress& address) {
  NetlinkRequest request(RTM_NEWNEIGH, NLM_F_CREATE);
  auto& header = request.put_header<ndmsg>();
  header.ndm_family = address.ipv6 ? AF_INET6 : AF_INET;
  header.ndm_ifindex = static_cast<int>(link);
  header.ndm_flags = NTF_USE;
  uint8_t bytes[16];
  for (size_t part = 0; part < 4; ++part) store_be32(bytes + 4 * part, address.words[part]);
  mnl_attr_put(request.message(), NDA_DST, address.bits() / 8, bytes);
  return request.send();
}

RoutingEvents::RoutingEvents(Topic topic)
    : socket_(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE)), buffer_(64 << 10) {
  const sockaddr_nl self{.nl_family = AF_NETLINK};
  if (!socket_ || bind(fd(), reinterpret_cast<const sockaddr*>(&self), sizeof self) != 0)
    throw_errno("cannot listen for changes of routes");
  const int room = topic == Topic::Routes ? 16 << 20 : 2 << 20;  // a change takes about a kilobyte
  if (setsockopt(fd(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room) != 0)
    setsockopt(fd(), SOL_SOCKET, SO_RCVBUF, &room, sizeof room);
  std::vector<int> groups = {RTNLGRP_NEIGH};
  if (topic == Topic::Routes) {
    groups = {RTNLGRP_LINK,       RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR,
              RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE,  RTNLGRP_IPV4_RULE,
              RTNLGRP_IPV6_RULE,  RTNLGRP_IPV6_IFINFO, RTNLGRP_NEXTHOP};
  }
  for (const int group : groups) {
    if (setsockopt(fd(), SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &group, sizeof group) != 0)
      throw_errno("cannot listen for changes of routes");
  }
}

RoutingNews RoutingEvents::take() {
  constexpr unsigned kMostReads = 4096;
  RoutingNews news;
  for (unsigned reads = 0; reads < kMostReads; ++reads) {
    sockaddr_nl sender{};
    socklen_t sender_size = sizeof sender;
    auto size = static_cast<int>(recvfrom(fd(), buffer_.data(), buffer_.size(), MSG_TRUNC,
                                          reinterpret_cast<sockaddr*>(&sender), &sender_size));
    if (size < 0 || static_cast<size_t>(size) > buffer_.size()) {
      news.overrun = size > 0 || errno == ENOBUFS;
      news.is_all = !news.overrun;
      break;
    }
    if (sender.nl_pid != 0) continue;
    for (const auto* message = reinterpret_cast<const nlmsghdr*>(buffer_.data()); mnl_nlmsg_ok(message, size);
         message = mnl_nlmsg_next(message, &size))
      take_news(*message, news);
  }
  return news;
}

void RoutingEvents::discard() {
  while (recv(fd(), nullptr, 0, 0) >= 0 || errno == ENOBUFS) {
  }
}

}  // namespace weir
