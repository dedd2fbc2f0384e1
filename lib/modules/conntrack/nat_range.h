#pragma once

#include "weir/modules/conntrack/tuple.h"

namespace weir::conntrack {

inline constexpr uint32_t kMostNatAddresses = 65536;

// What `snat` or `dnat` may translate to.
struct NatRange {
  AddressWords first_address{};
  uint32_t addresses = 0;  // none: the address stays
  uint32_t first_port = 0;
  uint32_t ports = 0;  // none: the port stays if it can
  uint32_t ipv6 = 0;

  bool fits(const Tuple& tuple) const noexcept { return addresses == 0 || (ipv6 != 0) == tuple.is_ipv6(); }
};

// The translations of one side of a tuple, best first: one client keeps to one address of the range, and to
// its own port. The order has no secret, so that a replay, an explanation and a second packet of the same
// connection all choose alike.
class NatChoices {
 public:
  // `arrived` is the packet before any translation, and `from` with what it has had so far.
  NatChoices(const NatRange& range, Side side, const Tuple& arrived, const Tuple& from) noexcept;

  // False after the last, or after so many that looking further would cost too much.
  bool next(Tuple& choice) noexcept;

 private:
  NatRange range_;
  const Side side_;
  const Tuple from_;
  bool keeps_port_ = true;  // as its first choice for each address
  uint32_t address_start_ = 0;
  uint32_t port_start_ = 0;
  uint32_t tried_ = 0;
};

}  // namespace weir::conntrack
