// Turns a parsed IP packet into an answer to its sender, in place. The answer comes from the addresses that
// the packet was sent to, and keeps its VLAN tags and its PPPoE session. The key and the offsets behind
// `network` are stale afterwards.
#pragma once

#include <optional>

#include "weir/packet/header_editor.h"

namespace weir {

inline constexpr uint32_t kLeastIpv6Mtu = 1280;
inline constexpr uint8_t kAnswerTtl = 64;

inline bool is_one_host(const AddressWords& address, bool ipv6) noexcept {
  const uint32_t first = address[0] >> 24;
  if (!ipv6) return first != 0 && first != 127 && first < 224;
  return first != 0xff && ((address[0] | address[1] | address[2]) != 0 || address[3] > 1);
}

// Whether the packet may be answered at all (RFC 1812 4.3.2.7, RFC 4443 2.4): it is IP from one host to one
// host, has no MPLS labels, and is no later fragment, ICMP error or redirect. Only IPv4 forbids answers to
// later fragments.
bool may_answer(Burst& burst, unsigned i, bool even_later_ipv6 = false) noexcept;

// Whether its IPv4 header's checksum is wrong, or that of TCP, UDP or ICMP where all that it covers is there.
bool has_bad_checksum(Burst& burst, unsigned i) noexcept;

struct IcmpError {
  uint8_t type = 0;
  uint8_t code = 0;
  uint32_t rest = 0;  // the header's second word, such as an MTU
};

// What answer_with_icmp puts in front of the quote, and so needs as headroom.
constexpr uint32_t icmp_error_headers(bool ipv6) { return (ipv6 ? 40 : 20) + 8; }

// Quotes as much as fits in 576 bytes of IPv4, or 1,280 of IPv6. `source` is for a router's own address.
void answer_with_icmp(Burst& burst, unsigned i, IcmpError error,
                      const std::optional<AddressWords>& source = {}) noexcept;

// For a TCP segment that is no reset itself: the reset of RFC 9293 3.10.7.1.
void answer_with_reset(Burst& burst, unsigned i) noexcept;

}  // namespace weir
