// The address that the balancers of the live tests serve.
#pragma once

#include <arpa/inet.h>

#include <string>

namespace weir::test {

inline const std::string kBalancedVip = "203.0.113.10";

inline sockaddr_in vip_port(uint16_t port) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  inet_pton(AF_INET, kBalancedVip.c_str(), &address.sin_addr);
  return address;
}

}  // namespace weir::test
