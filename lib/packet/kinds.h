// Sorts every well-formed packet into one of a few kinds, by the headers that it has. Sets of kinds tell
// which fields can meet in one packet.
#pragma once

#include "weir/packet/ipv6_extensions.h"
#include "weir/packet/match.h"

namespace weir {

__extension__ using PacketKinds = unsigned __int128;

namespace kinds {

// An IP packet's kind is one bit: framing * 36 + family * 18 + fragment state * 6 + protocol class.
inline constexpr PacketKinds kBare = (PacketKinds{1} << 36) - 1;  // straight behind the tags
inline constexpr PacketKinds kInPppoe = kBare << 36;
inline constexpr PacketKinds kInMpls = kBare << 72;
inline constexpr PacketKinds kEachFraming = (kBare | kInPppoe | kInMpls) / kBare;

inline constexpr PacketKinds kIpv4 = ((1U << 18) - 1) * kEachFraming;
inline constexpr PacketKinds kIpv6 = kIpv4 << 18;
inline constexpr PacketKinds kIp = kIpv4 | kIpv6;

inline constexpr PacketKinds kWhole = (0x3f | 0x3f << 18) * kEachFraming;
inline constexpr PacketKinds kFirstFragment = kWhole << 6;
inline constexpr PacketKinds kLaterFragment = kWhole << 12;

inline constexpr PacketKinds kTcp = kIp / 0x3f;  // every sixth bit
inline constexpr PacketKinds kUdpOrSctp = kTcp << 1;
inline constexpr PacketKinds kIcmp = kTcp << 2;
inline constexpr PacketKinds kIcmpv6 = kTcp << 3;
inline constexpr PacketKinds kExtension = kTcp << 4;  // the numbers of IPv6 extension headers
inline constexpr PacketKinds kOtherProtocol = kTcp << 5;

inline constexpr PacketKinds kArp = PacketKinds{1} << 108;  // for IPv4 over Ethernet
inline constexpr PacketKinds kOtherArp = kArp << 1;
inline constexpr PacketKinds kOtherMpls = kArp << 2;  // these two hold no IP
inline constexpr PacketKinds kOtherPppoe = kArp << 3;
inline constexpr PacketKinds kOtherType = kArp << 4;
inline constexpr PacketKinds kUntyped = kArp << 5;  // 802.3

// The parser walks past extension headers wherever it can see them.
inline constexpr PacketKinds kAll = (2 * kUntyped - 1) & ~(kIpv6 & kExtension & ~kLaterFragment);

inline constexpr PacketKinds kMpls = kAll & (kInMpls | kOtherMpls);
inline constexpr PacketKinds kPppoe = kAll & (kInPppoe | kOtherPppoe);
inline constexpr PacketKinds kWithPorts = (kTcp | kUdpOrSctp) & ~kLaterFragment;
inline constexpr PacketKinds kWithIcmp = ((kIcmp & kIpv4) | (kIcmpv6 & kIpv6)) & ~kLaterFragment;

// The kinds of which some packet has the field. With a presence bit in the tag, every such packet has it.
constexpr PacketKinds with_field(const FieldInfo& info) {
  if (info.presence_word == kWordLink && info.presence_bits == link::kMpls) return kMpls;
  if (info.presence_word == kWordLink && info.presence_bits == link::kPppoe) return kPppoe;
  if (info.presence_word != kWordTag) return kAll;
  switch (info.presence_bits) {
    case 0:
      return kAll;
    case tag::kIp:
      return kAll & kIp;
    case tag::kIpv6:
      return kAll & kIpv6;
    case tag::kPorts:
      return kWithPorts;
    case tag::kTcp:
      return kWithPorts & kTcp;
    case tag::kIcmp:
      return kWithIcmp;
    case tag::kArp:
      return kArp;
    default:
      return 0;
  }
}

constexpr PacketKinds of_protocol(unsigned protocol) {
  if (protocol == 6) return kTcp;
  if (protocol == 17 || protocol == 132) return kUdpOrSctp;
  if (protocol == 1) return kIcmp;
  if (protocol == 58) return kIcmpv6;
  return is_extension_header(protocol) ? kExtension : kOtherProtocol;
}

}  // namespace kinds

// Every kind of which some packet may meet a term that is not negated, all the terms of one field, or a
// match. Never too few. The last throws InputError on damaged bytes.
PacketKinds kinds_meeting(const Term& term);
PacketKinds kinds_meeting(std::span<const Term> terms);
PacketKinds kinds_meeting(ByteView match);

}  // namespace weir
