// The kernel's routing messages, read into the structures of routing.h. Each gives nothing for another
// family than IPv4 and IPv6.
#pragma once

#include "weir/netdev/attributes.h"
#include "weir/netdev/routing.h"

namespace weir {

std::optional<KernelRoute> parse_route_message(const nlmsghdr& message);
std::optional<KernelAddress> parse_address_message(const nlmsghdr& message);
std::optional<KernelRule> parse_rule_message(const nlmsghdr& message);
std::optional<KernelNeighbour> parse_neighbour_message(const nlmsghdr& message);
std::pair<uint32_t, KernelNexthop> parse_nexthop_message(const nlmsghdr& message);

}  // namespace weir
