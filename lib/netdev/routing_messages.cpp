#include "weir/netdev/routing_messages.h"

#include <sys/socket.h>

#include <linux/fib_rules.h>
#include <linux/nexthop.h>
#include <linux/rtnetlink.h>

namespace weir {
namespace {

bool is_ip_family(unsigned family) { return family == AF_INET || family == AF_INET6; }

IpAddress address_in(const nlattr* attribute, size_t offset = 0) {
  const auto* const bytes = static_cast<const uint8_t*>(mnl_attr_get_payload(attribute)) + offset;
  IpAddress address{.ipv6 = mnl_attr_get_payload_len(attribute) >= offset + 16};
  for (size_t part = 0; part < address.bits() / 32; ++part) address.words[part] = load_be32(bytes + 4 * part);
  return address;
}

void take_hop_attribute(uint16_t type, const nlattr* attribute, KernelHop& hop) {
  if (type == RTA_OIF) hop.link = attribute_value<uint32_t>(attribute);
  if (type == RTA_GATEWAY) hop.gateway = address_in(attribute);
  if (type == RTA_VIA) hop.gateway = address_in(attribute, sizeof(rtvia));
  if (type == RTA_ENCAP) hop.encapsulates = true;
}

std::vector<KernelHop> parse_multipath(const nlattr* attribute) {
  std::vector<KernelHop> hops;
  const auto* at = static_cast<const char*>(mnl_attr_get_payload(attribute));
  for (const char* const end = at + mnl_attr_get_payload_len(attribute); at + sizeof(rtnexthop) <= end;) {
    const auto header = load_unaligned<rtnexthop>(at);
    if (header.rtnh_len < sizeof header || at + header.rtnh_len > end) break;
    KernelHop& hop = hops.emplace_back(KernelHop{.link = static_cast<unsigned>(header.rtnh_ifindex),
                                                 .weight = header.rtnh_hops + 1U,
                                                 .dead = (header.rtnh_flags & RTNH_F_DEAD) != 0});
    for_each_attribute(at + sizeof header, header.rtnh_len - sizeof header,
                       [&](uint16_t type, const nlattr* inner) { take_hop_attribute(type, inner, hop); });
    at += RTNH_ALIGN(header.rtnh_len);
  }
  return hops;
}

KernelRoute::Change change_of(const nlmsghdr& message, bool ipv6) {
  using Change = KernelRoute::Change;
  if (message.nlmsg_type == RTM_DELROUTE) return Change::Delete;
  if ((message.nlmsg_flags & NLM_F_MULTI) != 0) return Change::Append;
  if ((message.nlmsg_flags & NLM_F_REPLACE) != 0) return Change::Replace;
  return ipv6 || (message.nlmsg_flags & NLM_F_APPEND) != 0 ? Change::Append : Change::Prepend;
}

}  // namespace

std::optional<KernelRoute> parse_route_message(const nlmsghdr& message) {
  const auto& header = header_of<rtmsg>(message);
  if (!is_ip_family(header.rtm_family) || (header.rtm_flags & RTM_F_CLONED) != 0) return std::nullopt;
  const bool ipv6 = header.rtm_family == AF_INET6;
  KernelRoute route{
      .change = change_of(message, ipv6),
      .table = header.rtm_table,
      .prefix = {{.ipv6 = ipv6}, header.rtm_dst_len},
      .path = {.type = header.rtm_type, .conditional = header.rtm_tos != 0 || header.rtm_src_len != 0}};
  if (!ipv6) route.variant = header.rtm_protocol << 16 | header.rtm_scope << 8 | header.rtm_tos;
  KernelPath& path = route.path;
  KernelHop only{.dead = (header.rtm_flags & RTNH_F_DEAD) != 0};
  for_each_attribute<rtmsg>(message, [&](uint16_t type, const nlattr* attribute) {
    take_hop_attribute(type, attribute, only);
    if (type == RTA_DST) route.prefix.address = address_in(attribute);
    if (type == RTA_TABLE) route.table = attribute_value<uint32_t>(attribute);
    if (type == RTA_PRIORITY) route.metric = attribute_value<uint32_t>(attribute);
    if (type == RTA_NH_ID) path.nexthop = attribute_value<uint32_t>(attribute);
    if (type == RTA_MULTIPATH) path.hops = parse_multipath(attribute);
    if (type == (ipv6 ? RTA_SRC : RTA_PREFSRC))
      route.variant ^= mix_address(address_in(attribute).words, header.rtm_src_len) >> 32;
    if (type == RTA_PREF) {
      constexpr int8_t kByBits[] = {0, 1, 0, -1};  // RFC 4191 2.1
      route.preference = kByBits[attribute_value<uint8_t>(attribute) & 3];
    }
    if (type != RTA_METRICS) return;
    for_each_nested(attribute, [&](uint16_t metric, const nlattr* value) {
      if (metric == RTAX_MTU) path.mtu = attribute_value<uint32_t>(value);
    });
  });
  if (path.nexthop != 0) {
    path.hops.clear();
  } else if (path.hops.empty() && only.link != 0) {
    path.hops.push_back(only);
  }
  return route;
}

std::optional<KernelAddress> parse_address_message(const nlmsghdr& message) {
  const auto& header = header_of<ifaddrmsg>(message);
  if (!is_ip_family(header.ifa_family)) return std::nullopt;
  KernelAddress found{.link = header.ifa_index,
                      .subnet = {.length = header.ifa_prefixlen},
                      .scope = header.ifa_scope,
                      .preferred = (header.ifa_flags & (IFA_F_SECONDARY | IFA_F_DEPRECATED)) == 0,
                      .tentative = (header.ifa_flags & (IFA_F_TENTATIVE | IFA_F_DADFAILED)) != 0};
  // On a link to one peer, IFA_ADDRESS is the peer's.
  std::optional<IpAddress> local;
  for_each_attribute<ifaddrmsg>(message, [&](uint16_t type, const nlattr* attribute) {
    if (type == IFA_ADDRESS) found.subnet.address = address_in(attribute);
    if (type == IFA_LOCAL) local = address_in(attribute);
  });
  found.address = local.value_or(found.subnet.address);
  return found;
}

std::optional<KernelRule> parse_rule_message(const nlmsghdr& message) {
  // Linux 6.15 added these, and gives them with every single port.
  constexpr uint16_t kSourcePortMask = 28;
  constexpr uint16_t kDestinationPortMask = 29;
  const auto& header = header_of<fib_rule_hdr>(message);
  if (!is_ip_family(header.family)) return std::nullopt;
  const IpAddress any{.ipv6 = header.family == AF_INET6};
  KernelRule rule{.action = header.action,
                  .inverted = (header.flags & FIB_RULE_INVERT) != 0,
                  .from = {any, header.src_len},
                  .to = {any, header.dst_len},
                  .unreadable = header.tos != 0};
  uint32_t mark = 0;
  uint32_t mark_mask = 0;
  for_each_attribute<fib_rule_hdr>(message, [&](uint16_t type, const nlattr* attribute) {
    const auto number = attribute_value<uint32_t>(attribute);
    const KernelRule::Ports ports{static_cast<uint16_t>(number), static_cast<uint16_t>(number >> 16)};
    switch (type) {
        // clang-format off
      case FRA_PRIORITY: rule.priority = number; break;
      case FRA_TABLE: case FRA_GOTO: rule.target = std::max(rule.target, number); break;
      case FRA_SRC: rule.from.address = address_in(attribute); break;
      case FRA_DST: rule.to.address = address_in(attribute); break;
      case FRA_IIFNAME: rule.in_link = mnl_attr_get_str(attribute); break;
      case FRA_IP_PROTO: rule.protocol = static_cast<uint8_t>(number); break;
      case FRA_SPORT_RANGE: rule.source_ports = ports; break;
      case FRA_DPORT_RANGE: rule.destination_ports = ports; break;
      case FRA_SUPPRESS_PREFIXLEN: rule.longest_suppressed = static_cast<int>(number); break;
      case FRA_FWMARK: mark = number; break;
      case FRA_FWMASK: mark_mask = number; break;
      case FRA_OIFNAME: case FRA_TUN_ID: case FRA_L3MDEV: rule.asks_for_more = true; break;
      case FRA_UID_RANGE: rule.asks_for_more |= number != 0; break;
      case kSourcePortMask: case kDestinationPortMask: rule.unreadable |= number != UINT16_MAX; break;
      case FRA_PROTOCOL: case FRA_PAD: case FRA_FLOW: break;
      default: rule.unreadable = true;
        // clang-format on
    }
  });
  rule.asks_for_more |= (mark & mark_mask) != 0;
  return rule;
}

std::optional<KernelNeighbour> parse_neighbour_message(const nlmsghdr& message) {
  constexpr uint16_t kUsable = NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE;
  const auto& header = header_of<ndmsg>(message);
  if (!is_ip_family(header.ndm_family) || (header.ndm_flags & NTF_PROXY) != 0) return std::nullopt;
  KernelNeighbour neighbour{.link = static_cast<unsigned>(header.ndm_ifindex)};
  if (message.nlmsg_type != RTM_DELNEIGH) neighbour.state = header.ndm_state;
  for_each_attribute<ndmsg>(message, [&](uint16_t type, const nlattr* attribute) {
    if (type == NDA_DST) neighbour.address = address_in(attribute);
    if (type != NDA_LLADDR || mnl_attr_get_payload_len(attribute) != sizeof(MacAddress)) return;
    const auto mac = attribute_value<MacAddress>(attribute);
    if ((neighbour.state & kUsable) != 0 && mac != MacAddress{}) neighbour.mac = mac;
  });
  return neighbour;
}

std::pair<uint32_t, KernelNexthop> parse_nexthop_message(const nlmsghdr& message) {
  uint32_t id = 0;
  KernelNexthop nexthop;
  for_each_attribute<nhmsg>(message, [&](uint16_t type, const nlattr* attribute) {
    if (type == NHA_ID) id = attribute_value<uint32_t>(attribute);
    if (type == NHA_BLACKHOLE) nexthop.blackhole = true;
    if (type == NHA_OIF) nexthop.hop.link = attribute_value<uint32_t>(attribute);
    if (type == NHA_GATEWAY) nexthop.hop.gateway = address_in(attribute);
    if (type == NHA_ENCAP) nexthop.hop.encapsulates = true;
    if (type != NHA_GROUP) return;
    // An id, and the weight less one in 16 bits, of which kernels before 6.12 use 8.
    const auto* const members = static_cast<const char*>(mnl_attr_get_payload(attribute));
    for (size_t at = 0; at + sizeof(nexthop_grp) <= mnl_attr_get_payload_len(attribute);
         at += sizeof(nexthop_grp)) {
      nexthop.group.emplace_back(load_unaligned<uint32_t>(members + at),
                                 load_unaligned<uint16_t>(members + at + 4) + 1U);
    }
  });
  return {id, nexthop};
}

}  // namespace weir
