// BGP as a peer would send it, written without weir's own encoder.
#pragma once

#include <fmt/core.h>

#include "tests/support/frames.h"

namespace weir::test {

inline Bytes bgp_message(unsigned type, const Bytes& body = {}) {
  return Bytes(16, '\xff') + big_endian(19 + body.size(), 2) + big_endian(type, 1) + body;
}

// From AS 4200000000, with both families of FlowSpec and route refresh; and then the KEEPALIVE.
inline Bytes bgp_greeting(unsigned hold_seconds = 90) {
  const Bytes capabilities = from_hex("0104000100850104000200854104fa56ea000200");
  return bgp_message(1, from_hex("045ba0") + big_endian(hold_seconds, 2) + from_hex("c0000201") +
                            big_endian(capabilities.size() + 2, 1) + '\2' +
                            big_endian(capabilities.size(), 1) + capabilities) +
         bgp_message(4);
}

inline Bytes path_attribute(unsigned flags, unsigned type, const Bytes& value) {
  return big_endian(flags | 0x10, 1) + big_endian(type, 1) + big_endian(value.size(), 2) + value;
}

inline Bytes with_length(const Bytes& nlri) {
  return (nlri.size() < 240 ? big_endian(nlri.size(), 1) : big_endian(0xf000 | nlri.size(), 2)) + nlri;
}

// `routes` have their lengths.
inline Bytes mp_reach(const Bytes& routes, bool ipv6 = false) {
  return path_attribute(0x80, 14, from_hex(ipv6 ? "0002850000" : "0001850000") + routes);
}
inline Bytes mp_unreach(const Bytes& routes, bool ipv6 = false) {
  return path_attribute(0x80, 15, from_hex(ipv6 ? "000285" : "000185") + routes);
}

inline Bytes mandatory_attributes() { return from_hex("4001010040020040050400000064"); }

inline Bytes extended_communities(const std::vector<uint64_t>& communities) {
  Bytes value;
  for (const uint64_t community : communities) value += big_endian(community, 8);
  return value.empty() ? "" : path_attribute(0xc0, 16, value);
}

inline constexpr uint64_t kDiscardCommunity = 0x8006ULL << 48;

inline Bytes update_body(const Bytes& attributes) { return big_endian(attributes.size(), 4) + attributes; }

inline Bytes announcement(const Bytes& nlri, const std::vector<uint64_t>& communities = {kDiscardCommunity},
                          bool ipv6 = false) {
  return bgp_message(2, update_body(mp_reach(with_length(nlri), ipv6) + mandatory_attributes() +
                                    extended_communities(communities)));
}
inline Bytes withdrawal(const Bytes& nlri, bool ipv6 = false) {
  return bgp_message(2, update_body(mp_unreach(with_length(nlri), ipv6)));
}
inline Bytes end_of_rib() {
  return bgp_message(2, update_body(mp_unreach({}))) + bgp_message(2, update_body(mp_unreach({}, true)));
}

// dst 198.51.100.HOST/32
inline Bytes to_host(unsigned host) { return from_hex(fmt::format("0120c63364{:02x}", host)); }

}  // namespace weir::test
