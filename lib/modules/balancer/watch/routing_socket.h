// Addresses in requests to the kernel's routing socket.
#pragma once

#include <sys/socket.h>

#include "weir/base/bytes.h"
#include "weir/modules/balancer/spec.h"
#include "weir/netdev/netlink.h"

namespace weir::balance {

inline uint8_t family_of(const Address& address) { return address.ipv6 ? AF_INET6 : AF_INET; }

inline void put_address(NetlinkRequest& request, uint16_t attribute, const Address& address) {
  const std::string bytes = address.wire();
  mnl_attr_put(request.message(), attribute, bytes.size(), bytes.data());
}

}  // namespace weir::balance
