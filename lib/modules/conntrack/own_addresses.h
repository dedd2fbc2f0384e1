// What NAT needs to know of this host's addresses. They come from the routing tables, which follow the
// kernel.
#pragma once

#include <optional>
#include <vector>

#include "weir/modules/conntrack/host_ports.h"
#include "weir/modules/conntrack/tuple.h"
#include "weir/packet/ip_address.h"

namespace weir::route {
class Tables;
}

namespace weir::conntrack {

inline IpAddress address_at(const Tuple& tuple, Side side) noexcept {
  return {tuple.is_ipv6(), tuple.address(side)};
}

// Workers may ask during a burst, and the writer at any time.
class OwnAddresses {
 public:
  // For the writer. `tables` must outlive this.
  void follow(const route::Tables& tables) noexcept { tables_.store(&tables, std::memory_order_release); }
  std::vector<IpAddress> all() const;

  // False until a rule translates, and offline on a machine that lacks the ports' interfaces.
  bool known() const noexcept;
  // What masquerading shows in a replay or an explanation that knows no addresses (RFC 7600, RFC 6666).
  static IpAddress stand_in(bool ipv6) noexcept {
    return {ipv6, ipv6 ? AddressWords{0x01000000, 0, 0, 8} : AddressWords{0xc0000008}};
  }

  bool has(const IpAddress& address) const noexcept;
  bool has_on(PortIndex port, const IpAddress& address) const noexcept;
  // Whether the kernel, if it is passed such a packet, keeps it off weir's ports.
  bool stays_here(const IpAddress& destination) const noexcept;

  // These are about the interface, the port's own or a VLAN, by which packet `i` is about to leave.
  bool is_on_another_vlan(const Burst& burst, unsigned i, const IpAddress& address) const noexcept;
  bool are_neighbours(const Burst& burst, unsigned i, const IpAddress& one,
                      const IpAddress& other) const noexcept;
  std::optional<AddressWords> source_for(const Burst& burst, unsigned i,
                                         const IpAddress& destination) const noexcept;

  HostPorts ports;

 private:
  const route::Tables& tables() const noexcept { return *tables_.load(std::memory_order_acquire); }

  std::atomic<const route::Tables*> tables_ = nullptr;
};

}  // namespace weir::conntrack
