// Numbers of the link layer.
#pragma once

#include <cstdint>

namespace weir::ether {

inline constexpr unsigned kMacSize = 6;
inline constexpr unsigned kHeaderSize = 14;  // without tags

inline constexpr uint16_t kIpv4 = 0x0800;
inline constexpr uint16_t kArp = 0x0806;
inline constexpr uint16_t kBridged = 0x6558;  // in a tunnel: a whole Ethernet frame follows
inline constexpr uint16_t kIpv6 = 0x86dd;
inline constexpr uint16_t kMpls = 0x8847;
inline constexpr uint16_t kPppoe = 0x8864;  // a session; discovery has another type

// 802.1Q, 802.1ad, and what stood for the latter before its standard.
inline constexpr uint16_t kTagTypes[] = {0x8100, 0x88a8, 0x9100};
constexpr uint32_t tag_kind(uint32_t type) { return type >> 11 & 3; }
static_assert(tag_kind(kTagTypes[0]) == 0 && tag_kind(kTagTypes[1]) == 1 && tag_kind(kTagTypes[2]) == 2);

constexpr bool is_mpls(uint32_t type) { return type == kMpls || type == 0x8848; }
constexpr bool is_vlan(uint32_t type) { return type == 0x8100 || type == 0x88a8 || type == 0x9100; }

}  // namespace weir::ether

namespace weir::ppp {

inline constexpr unsigned kSessionHeaderSize = 6;  // PPPoE's, which PPP's protocol follows

inline constexpr uint16_t kIpv4 = 0x21;
inline constexpr uint16_t kIpv6 = 0x57;
inline constexpr uint16_t kMpls = 0x281;
inline constexpr uint16_t kMplsMulticast = 0x283;

constexpr bool is_mpls(uint32_t protocol) { return protocol == kMpls || protocol == kMplsMulticast; }

}  // namespace weir::ppp
