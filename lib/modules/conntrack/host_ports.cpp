#include "weir/modules/conntrack/host_ports.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <fstream>

#include "weir/netdev/netlink.h"

namespace weir::conntrack {
namespace {

// Of TCP only the listeners: connections are many, and the host's table has them.
template <class Words>
bool read_bound_ports(uint8_t family, uint8_t protocol, Words& words) {
  NetlinkRequest request(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, NETLINK_SOCK_DIAG);
  request.put_header<inet_diag_req_v2>() = {.sdiag_family = family,
                                            .sdiag_protocol = protocol,
                                            .idiag_states = protocol == IPPROTO_TCP ? 1U << TCP_LISTEN : ~0U};
  return request.send([&](const nlmsghdr& reply) {
    const uint16_t port =
        ntohs(static_cast<const inet_diag_msg*>(mnl_nlmsg_get_payload(&reply))->id.idiag_sport);
    words[port / 64] |= uint64_t{1} << port % 64;
  });
}

}  // namespace

void HostPorts::update() {
  // A range that would leave NAT too few is shared, and the host's table settles each clash.
  constexpr uint32_t kMostEphemeral = 48 << 10;
  uint32_t first = 0, last = 0;
  if (std::ifstream("/proc/sys/net/ipv4/ip_local_port_range") >> first >> last)
    ephemeral_.store(last - first < kMostEphemeral ? first << 16 | last : 1U << 16,
                     std::memory_order_relaxed);

  for (const uint8_t protocol : {IPPROTO_UDP, IPPROTO_TCP}) {
    std::array<uint64_t, kWords> words{};
    if (!read_bound_ports(AF_INET, protocol, words)) continue;
    read_bound_ports(AF_INET6, protocol, words);  // the kernel may lack IPv6
    for (unsigned word = 0; word < kWords; ++word) {
      std::atomic<uint64_t>& held = bound_[protocol == IPPROTO_TCP][word];
      if (held.load(std::memory_order_relaxed) != words[word])
        held.store(words[word], std::memory_order_relaxed);
    }
  }
}

bool HostPorts::is_bound(uint32_t protocol, uint32_t port) const noexcept {
  return (bound_[protocol == IPPROTO_TCP][port / 64].load(std::memory_order_relaxed) >> port % 64 & 1) != 0;
}

}  // namespace weir::conntrack
