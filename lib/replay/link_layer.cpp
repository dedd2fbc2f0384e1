#include "weir/replay/link_layer.h"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <algorithm>

#include "weir/base/error.h"
#include "weir/packet/ether.h"
#include "weir/packet/ipv6_extensions.h"

namespace weir {
namespace {

// A frame on its way to Ethernet.
struct Conversion {
  Bytes& frame;
  uint64_t& missing;
  char header[ether::kHeaderSize] = {};

  uint32_t byte(size_t at) const { return static_cast<uint8_t>(frame[at]); }
  uint32_t half(size_t at) const { return load_be16(frame.data() + at); }

  // Low types stand for 802.2 and the like, which have a length where others have a type.
  void replace_header(size_t size, size_t type) {
    constexpr size_t kLongestLengthField = 1500;
    store_be16(header + 12, type >= 0x600 ? type : std::min(frame.size() - size, kLongestLengthField));
    frame.replace(0, size, header, sizeof header);
  }
};

void from_raw_ip(Conversion& to) {
  to.replace_header(0, !to.frame.empty() && to.byte(0) >> 4 == 6 ? ether::kIpv6 : ether::kIpv4);
}

// Where a cooked header keeps each part. The two one-byte values are the low bytes of wider ones in
// version 1.
struct CookedLayout {
  size_t size, protocol, direction, address_size, address;
};

void from_cooked(const CookedLayout& layout, Conversion& to) {
  constexpr uint32_t kToBroadcast = 1;
  constexpr uint32_t kToMulticast = 2;
  if (to.frame.size() < layout.size) return to.frame.clear();
  if (to.byte(layout.direction) == kToBroadcast) std::fill_n(to.header, 6, '\xff');
  if (to.byte(layout.direction) == kToMulticast) to.header[0] = 1;
  if (to.byte(layout.address_size) == 6) to.frame.copy(to.header + 6, 6, layout.address);
  to.replace_header(layout.size, to.half(layout.protocol));
}

// BSD's loopback: an address family, in the byte order of whichever machine took the capture.
void from_loopback(Conversion& to) {
  if (to.frame.size() < 4) return to.frame.clear();
  const uint32_t word = load_be32(to.frame.data());
  const uint32_t family = std::min(word, __builtin_bswap32(word));
  // Linux, NetBSD and OpenBSD, FreeBSD, and macOS each have their own number for IPv6.
  const bool ipv6 = family == 10 || family == 24 || family == 28 || family == 30;
  to.replace_header(4, family == 2 ? ether::kIpv4 : ipv6 ? ether::kIpv6 : 0);
}

void from_ppp(Conversion& to) {
  const size_t start = to.frame.starts_with("\xff\x03") ? 2 : 0;  // HDLC's address and control
  const bool is_compressed = to.frame.size() > start && (to.byte(start) & 1) != 0;
  const size_t end = start + (is_compressed ? 1 : 2);
  if (to.frame.size() < end) return to.frame.clear();
  const uint32_t protocol = is_compressed ? to.byte(start) : to.half(start);
  if (protocol == ppp::kIpv4) return to.replace_header(end, ether::kIpv4);
  if (protocol == ppp::kIpv6) return to.replace_header(end, ether::kIpv6);
  if (ppp::is_mpls(protocol)) return to.replace_header(end, protocol == ppp::kMpls ? ether::kMpls : 0x8848);

  // Ethernet has no type for PPP's other protocols, so they get the PPPoE session 0.
  char session[ppp::kSessionHeaderSize + 2] = {0x11};
  store_be16(session + 4, std::min<uint64_t>(2 + to.frame.size() - end + to.missing, UINT16_MAX));
  store_be16(session + 6, protocol);
  to.frame.replace(0, end, session, sizeof session);
  to.replace_header(0, ether::kPppoe);
}

// The kernel cuts a logged packet to the reader's range, and only the IP header then tells its length.
size_t stated_length(ByteView packet, uint32_t type) {
  if (packet.size() < 6) return 0;
  if (type == ether::kIpv6) return kIpv6HeaderSize + load_be16(packet.data() + 4);
  return type == ether::kIpv4 ? load_be16(packet.data() + 2) : 0;
}

// Four bytes that start with Linux's address family, and then netlink attributes.
void from_nflog(Conversion& to) {
  enum Attribute : uint32_t { PacketHeader = 1, SourceAddress = 8, Payload = 9, LinkHeader = 16 };
  if (to.frame.size() < 8) return to.frame.clear();
  // The first attribute's type is small, which shows the byte order.
  const bool is_little_endian = to.byte(6) != 0;
  const auto number = [&](size_t at) {
    return is_little_endian ? to.byte(at + 1) << 8 | to.byte(at) : to.half(at);
  };
  const uint32_t family = to.byte(0);
  uint32_t type = family == 2 ? ether::kIpv4 : family == 10 ? ether::kIpv6 : 0;
  ByteView packet;
  size_t packet_size = 0;
  for (size_t at = 4; at + 4 <= to.frame.size() && number(at) >= 4; at += (number(at) + 3) & ~3U) {
    const uint32_t attribute = number(at + 2);
    const ByteView value = ByteView(to.frame).substr(at + 4, number(at) - 4);
    if (attribute == PacketHeader && type == 0 && value.size() >= 2) type = load_be16(value.data());
    if (attribute == SourceAddress && value.size() >= 10 && load_be16(value.data()) == ether::kMacSize)
      value.copy(to.header + ether::kMacSize, ether::kMacSize, 4);
    if (attribute == LinkHeader && value.size() == ether::kHeaderSize)
      value.copy(to.header, ether::kHeaderSize);
    if (attribute != Payload) continue;
    packet = value;
    packet_size = number(at) - 4;
  }
  to.missing = std::max(packet_size, stated_length(packet, type)) - packet.size();
  to.frame = Bytes(packet);
  to.replace_header(0, type);
}

struct LinkType {
  uint32_t number;
  void (*convert)(Conversion&);
};

constexpr LinkType kLinkTypes[] = {{kLinkEthernet, [](Conversion& /*to*/) {}},
                                   {113,
                                    [](Conversion& to) {
                                      from_cooked({16, 14, 1, 5, 6}, to);
                                    }},
                                   {276,
                                    [](Conversion& to) {
                                      from_cooked({20, 0, 10, 11, 12}, to);
                                    }},
                                   {101, from_raw_ip},
                                   {12, from_raw_ip},  // old files have their system's own number for it
                                   {14, from_raw_ip},
                                   {228, [](Conversion& to) { to.replace_header(0, ether::kIpv4); }},
                                   {229, [](Conversion& to) { to.replace_header(0, ether::kIpv6); }},
                                   {0, from_loopback},    // NULL
                                   {108, from_loopback},  // LOOP
                                   {9, from_ppp},
                                   {239, from_nflog}};

const LinkType& find_link_type(uint32_t link_type) {
  const auto* const found = std::ranges::find(kLinkTypes, link_type, &LinkType::number);
  if (found != std::end(kLinkTypes)) return *found;
  const char* const name = pcap_datalink_val_to_name(static_cast<int>(link_type));
  const char* const description = pcap_datalink_val_to_description(static_cast<int>(link_type));
  throw InputError(fmt::format(
      "the link type is {}{}; weir reads Ethernet, Linux cooked, raw IP, loopback, PPP and NFLOG captures",
      link_type, name == nullptr ? "" : fmt::format(", {} ({})", name, description)));
}

}  // namespace

void require_known_link_type(uint32_t link_type) { find_link_type(link_type); }

void convert_to_ethernet(uint32_t link_type, Bytes& frame, uint64_t& missing) {
  Conversion conversion{frame, missing};
  find_link_type(link_type).convert(conversion);
}

}  // namespace weir
