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

constexpr bool is_mpls(uint32_t type) { return type == kMpls || type == 0x8848; }
constexpr bool is_vlan(uint32_t type) { return type == 0x8100 || type == 0x88a8 || type == 0x9100; }

}  // namespace weir::ether
