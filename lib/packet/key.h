// The flow key: the header fields of a burst as columns of 32-bit words in host byte order, so that one
// vector load takes the same word of eight packets.
#pragma once

#include <array>
#include <cstdint>

namespace weir {

inline constexpr unsigned kMaxBurst = 64;

// Bit i stands for packet i of a burst.
using PacketMask = uint64_t;

// A word is written only for packets that have its header. For others it holds a stale value, so each field
// has a presence bit that a rule tests along with it (see fields.h).
enum KeyWord : uint8_t {
  kWordTag,    // ip_proto and the tag:: bits; the upper half is zero
  kWordPorts,  // source << 16 | destination
  kWordSrc0,   // an IPv4 address, ARP's sender, or the first 32 bits of an IPv6 address
  kWordDst0,
  kWordSrc1,
  kWordDst1,
  kWordSrc2,
  kWordDst2,
  kWordSrc3,
  kWordDst3,
  kWordIp,         // ip_len << 16 | tos << 8 | ttl
  kWordTransport,  // TCP flags, ICMP type << 8 | code, or the ARP operation
  kWordLink,       // eth_type and the link:: bits
  kWordVlans,      // outer TCI << 16 | inner TCI
  kWordMpls,       // the top label stack entry, or PPPoE's session << 16 | PPP's protocol
  kWordDstMac,     // first four bytes
  kWordSrcMac,     // first four bytes
  kWordMacTails,   // the last two bytes of each: destination << 16 | source
  kWordInPort,     // in the low byte; a flower stage keeps its sets' bits above it
  kWordLength,     // the frame's length on the wire, without its checksum
  kWordIpMore,     // the ip_more:: bits
  // Notes: what the pipeline knows beside the frame. The parser leaves them alone.
  kWordMark,
  kWordTunnelKey,
  kWordNotes,  // the note:: bits
  kKeyWords
};

// Bit w stands for KeyWord w.
using WordSet = uint32_t;
inline constexpr WordSet kAllWords = (1U << kKeyWords) - 1;

inline constexpr WordSet kNoteWords = 1U << kWordMark | 1U << kWordTunnelKey | 1U << kWordNotes;

// Some bits of each word.
using KeyMask = std::array<uint32_t, kKeyWords>;

namespace tag {
inline constexpr uint32_t kProtocol = 0xff;
inline constexpr uint32_t kFragment = 1U << 8;
inline constexpr uint32_t kFirstFragment = 1U << 9;
inline constexpr uint32_t kIp = 1U << 10;
inline constexpr uint32_t kIpv6 = 1U << 11;
inline constexpr uint32_t kPorts = 1U << 12;  // a TCP, UDP or SCTP header is there
inline constexpr uint32_t kTcp = 1U << 13;
inline constexpr uint32_t kIcmp = 1U << 14;  // ICMP in IPv4, or ICMPv6 in IPv6
inline constexpr uint32_t kArp = 1U << 15;   // for IPv4 over Ethernet
}  // namespace tag

// What the tag has no room for.
namespace ip_more {
inline constexpr uint32_t kLabel = 0xfffff;  // IPv6's flow label; zero in IPv4
inline constexpr uint32_t kDontFragment = 1U << 20;
inline constexpr uint32_t kLastFragment = 1U << 21;
}  // namespace ip_more

namespace link {
inline constexpr uint32_t kHasType = 1U << 16;  // 802.3 frames carry a length instead
inline constexpr uint32_t kVlan = 1U << 17;
inline constexpr uint32_t kInnerVlan = 1U << 18;
inline constexpr uint32_t kMpls = 1U << 19;
inline constexpr uint32_t kPppoe = 1U << 20;
inline constexpr unsigned kTagKindShift = 21;  // two bits: the outer tag's place in ether::kTagTypes
}  // namespace link

namespace note {
inline constexpr uint32_t kConnectionState = 0xff;
inline constexpr uint32_t kTunnelKey = 1U << 16;  // the tunnel that was popped last had one
}  // namespace note

struct alignas(64) KeyColumns {
  uint32_t word[kKeyWords][kMaxBurst];
};

}  // namespace weir
