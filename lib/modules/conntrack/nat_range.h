#pragma once

#include "weir/modules/conntrack/tuple.h"

namespace weir::conntrack {

inline constexpr uint32_t kMostNatAddresses = 65536;

// What `snat` or `dnat` may translate to.
struct NatRange {
  enum Kind : uint32_t { Ipv4, Ipv6, Masquerade };

  AddressWords first_address{};
  uint32_t addresses = 0;  // none: the address stays, or masquerading chooses it
  uint32_t first_port = 0;
  uint32_t ports = 0;  // none: the port stays if it can
  Kind kind = Ipv4;

  bool fits(const Tuple& tuple) const noexcept { return addresses == 0 || (kind == Ipv6) == tuple.is_ipv6(); }
  bool allows_port(uint32_t port) const noexcept { return ports == 0 || port - first_port < ports; }
};

// The translations of one side of a tuple, best first: one client keeps to one address of the range, and to
// its own port. The other source ports come in an order that depends only on the socket and `secret`, so
// outsiders cannot foresee them (RFC 6056), and all the socket's connections choose alike.
class NatChoices {
 public:
  // `arrived` is the packet before any translation, and `from` with what it has had so far. All three must
  // outlive this.
  NatChoices(const NatRange& range, Side side, const Tuple& arrived, const Tuple& from,
             uint64_t secret) noexcept;

  // The client's own address of the range, with its port as it arrived.
  void preferred(Tuple& choice) const noexcept { at_address(0, choice); }

  // False after the last, or after so many that looking further would cost too much.
  bool next(Tuple& choice) noexcept;
  // The same for the client's own address alone.
  bool next_port(Tuple& choice) noexcept { return tried_ < for_each_address_ && next(choice); }
  void restart() noexcept { tried_ = 0; }

 private:
  void at_address(uint32_t place, Tuple& choice) const noexcept;

  const NatRange& range_;
  const Side side_;
  const Tuple& arrived_;
  const Tuple& from_;
  const uint64_t secret_;
  uint32_t first_port_ = 0;
  uint32_t ports_ = 0;
  bool keeps_port_ = true;  // as its first choice for each address
  uint32_t for_each_address_ = 0;
  uint32_t address_start_ = 0;
  uint32_t tried_ = 0;
};

}  // namespace weir::conntrack
