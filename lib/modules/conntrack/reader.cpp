#include "weir/modules/conntrack/reader.h"

namespace weir::conntrack {
namespace {

constexpr uint32_t kIcmpHeaderSize = 8;
constexpr uint32_t kIpv6HeaderSize = 40;

bool is_icmp_in(const Tuple& tuple) {
  return tuple.protocol() == (tuple.is_ipv6() ? uint32_t{IPPROTO_ICMPV6} : uint32_t{IPPROTO_ICMP});
}

bool is_error_type(uint32_t type, bool ipv6) {
  return ipv6 ? type >= 1 && type <= 4 : (type >= 3 && type <= 5) || type == 11 || type == 12;
}

// Multicast listeners and neighbour discovery.
bool is_link_type(uint32_t type) { return (type >= 130 && type <= 137) || type == 143; }

bool read_query(const uint8_t* icmp, Tuple& tuple) {
  const uint32_t type = icmp[0];
  const bool timestamp = !tuple.is_ipv6() && (type == 13 || type == 14);
  const bool asks = timestamp ? type == 13 : type == (tuple.is_ipv6() ? 128 : 8);
  if (!timestamp && !asks && type != (tuple.is_ipv6() ? 129 : 0)) return false;
  tuple.kind |= (asks ? Tuple::kQuery : Tuple::kAnswer) | (timestamp ? Tuple::kTimestamp : 0);
  tuple.set_port(asks ? kSource : kDestination, load_be16(icmp + 4));
  return true;
}

// Walks the extension headers in the first `size` bytes of an IPv6 packet, and stops at a later fragment.
struct ExtensionWalk {
  ExtensionWalk(const uint8_t* ip, uint32_t size) : protocol(ip[6]) {
    while (at + 8 <= size && !is_later_fragment()) {
      const uint8_t* const header = ip + at;
      if (protocol == IPPROTO_FRAGMENT) {
        fragment = header;
        at += 8;
      } else if (protocol == IPPROTO_AH) {
        at += (header[1] + 2) * 4;
      } else if (protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING || protocol == IPPROTO_DSTOPTS) {
        at += (header[1] + 1) * 8;
      } else {
        return;
      }
      protocol = header[0];
    }
  }
  uint32_t fragment_offset() const { return fragment != nullptr ? load_be16(fragment + 2) >> 3 : 0; }
  bool is_later_fragment() const { return fragment_offset() != 0; }

  uint32_t protocol;
  uint32_t at = kIpv6HeaderSize;
  const uint8_t* fragment = nullptr;
};

// A quote holds at least eight bytes of the transport header, and its length fields are the whole packet's.
bool read_quote(const uint8_t* icmp, uint32_t icmp_size, bool ipv6, Tuple& quoted, Quote& quote) {
  const uint8_t* const ip = icmp + Quote::kNetwork;
  const uint32_t size = icmp_size - Quote::kNetwork;
  if (size < (ipv6 ? kIpv6HeaderSize : 20) || ip[0] >> 4 != (ipv6 ? 6 : 4)) return false;
  uint32_t at = (ip[0] & 0xfU) * 4;
  if (ipv6) {
    const ExtensionWalk walk(ip, size);
    if (walk.is_later_fragment()) return false;
    at = walk.at;
    quoted.kind = walk.protocol | Tuple::kIpv6;
    for (unsigned part = 0; part < 4; ++part)
      quoted.addresses[part] = uint64_t{load_be32(ip + 8 + 4 * part)} << 32 | load_be32(ip + 24 + 4 * part);
  } else {
    if (at < 20 || (load_be16(ip + 6) & 0x1fff) != 0) return false;
    quoted.kind = ip[9];
    quoted.addresses[0] = uint64_t{load_be32(ip + 12)} << 32 | load_be32(ip + 16);
  }
  if (at + 8 > size) return false;
  quote = {Quote::kNetwork + at, icmp_size};
  if (is_icmp_in(quoted)) return read_query(ip + at, quoted);
  if (quoted.has_port(kSource)) quoted.ports = load_be32(ip + at);
  return true;
}

uint32_t readable_ip_size(const Burst& burst, unsigned packet, const HeaderEditor& headers) {
  return std::min(burst.length[packet] - burst.offsets[packet].network, headers.ip_size());
}

Shape read_icmp(Burst& burst, unsigned packet, Reading& reading) {
  const HeaderEditor headers(burst, packet);
  const uint8_t* const icmp = headers.transport();
  const uint32_t size =
      readable_ip_size(burst, packet, headers) - static_cast<uint32_t>(icmp - headers.network());
  if (headers.is_ipv6() && is_link_type(icmp[0])) return Shape::Untracked;
  if (size < kIcmpHeaderSize) return Shape::Invalid;
  if (!is_error_type(icmp[0], headers.is_ipv6()))
    return read_query(icmp, reading.tuple) ? Shape::Plain : Shape::Invalid;

  Tuple quoted;
  // An error goes to whoever sent the packet. Any other could reach a host through another's connection.
  if (headers.has(tag::kFragment) || !read_quote(icmp, size, headers.is_ipv6(), quoted, reading.quote) ||
      quoted.address(kSource) != reading.tuple.address(kDestination)) {
    return Shape::Invalid;
  }
  reading.tuple = quoted.inverse();
  return Shape::Error;
}

// RFC 1858: a fragment that starts inside the TCP header could rewrite the flags that were judged.
bool overlaps_tcp_header(Burst& burst, unsigned packet) {
  const HeaderEditor headers(burst, packet);
  if (headers.protocol() != IPPROTO_TCP) return false;
  if (!headers.is_ipv6()) return (load_be16(headers.network() + 6) & 0x1fff) < 3;
  return ExtensionWalk(headers.network(), readable_ip_size(burst, packet, headers)).fragment_offset() < 3;
}

void read_addresses(const Burst& burst, unsigned packet, Tuple& tuple) {
  const auto word = [&](unsigned which) -> uint64_t { return burst.key.word[which][packet]; };
  tuple = {.addresses = {word(kWordSrc0) << 32 | word(kWordDst0)},
           .kind = static_cast<uint32_t>(word(kWordTag)) & (tag::kProtocol | tag::kIpv6)};
  for (unsigned part = 1; tuple.is_ipv6() && part < 4; ++part)
    tuple.addresses[part] = word(kWordSrc0 + 2 * part) << 32 | word(kWordDst0 + 2 * part);
}

Shape read_shape(Burst& burst, unsigned packet, Reading& reading) {
  const uint32_t tags = burst.key.word[kWordTag][packet];
  if ((tags & tag::kIp) == 0) return Shape::Untracked;
  read_addresses(burst, packet, reading.tuple);
  if ((tags & (tag::kFragment | tag::kFirstFragment)) == tag::kFragment) [[unlikely]]
    return overlaps_tcp_header(burst, packet) ? Shape::Invalid : Shape::LaterFragment;
  if ((tags & tag::kIcmp) != 0) return read_icmp(burst, packet, reading);
  if ((tags & tag::kPorts) != 0) reading.tuple.ports = burst.key.word[kWordPorts][packet];
  if ((tags & tag::kTcp) == 0) return Shape::Plain;
  const uint8_t* const tcp = burst.data[packet] + burst.offsets[packet].transport;
  reading.segment = {tcp[13] & (Segment::kFin | Segment::kSyn | Segment::kRst | Segment::kAck),
                     load_be32(tcp + 4), load_be32(tcp + 8)};
  return reading.segment.is_sound() ? Shape::Plain : Shape::Invalid;
}

}  // namespace

void read_packet(Burst& burst, unsigned packet, Reading& reading) noexcept {
  reading.segment = {};
  reading.shape = read_shape(burst, packet, reading);
}

Tuple fragment_key(Burst& burst, unsigned packet) noexcept {
  const HeaderEditor headers(burst, packet);
  Tuple key;
  read_addresses(burst, packet, key);
  if (!key.is_ipv6()) {
    key.ports = load_be16(headers.network() + 4);
    return key;
  }
  // In IPv6 the protocol is no part of it, and later fragments may name another.
  key.kind = Tuple::kIpv6;
  const ExtensionWalk walk(headers.network(), readable_ip_size(burst, packet, headers));
  if (walk.fragment != nullptr) key.ports = load_be32(walk.fragment + 4);
  return key;
}

}  // namespace weir::conntrack
