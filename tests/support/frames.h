// Builds frames from the inside out, with valid lengths and checksums:
//
//   ethernet(ipv4(udp(1024, 53), {.src = "192.0.2.9"}), {.vlans = {100}})
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "weir/base/bytes.h"

namespace weir::test {

// Some bytes, and the number by which the header around them names them.
struct Layer {
  unsigned type = 0;  // an IP protocol or an EtherType
  Bytes bytes;
  // Where ipv4() or ipv6() is to put the checksum of the transport header that starts at `transport_at`.
  int checksum_at = -1;
  unsigned transport_at = 0;
  unsigned transport_protocol = 0;
};

Bytes big_endian(uint64_t value, unsigned size);
Bytes from_hex(std::string_view digits);

Layer tcp(uint16_t src_port, uint16_t dst_port, uint16_t flags = 0x02, ByteView payload = {});
Layer udp(uint16_t src_port, uint16_t dst_port, ByteView payload = {});
Layer sctp(uint16_t src_port, uint16_t dst_port);  // its checksum stays zero
Layer icmp(uint8_t type, uint8_t code = 0);
Layer icmpv6(uint8_t type, uint8_t code = 0);

// An IPv6 extension header of eight bytes: 0 is hop-by-hop, 43 routing and 60 destination options.
Layer extension(unsigned type, const Layer& inner);
// The same as a routing header with hops left, and an authentication header of twelve bytes.
Layer source_route(const Layer& inner);
Layer authenticated(const Layer& inner);
// `offset` counts eight bytes.
Layer ipv6_fragment(uint16_t offset, bool more, const Layer& inner, uint32_t id = 1);

struct Ipv4Header {
  std::string src = "192.0.2.1";
  std::string dst = "198.51.100.1";
  uint8_t tos = 0;
  uint8_t ttl = 64;
  uint16_t fragment = 0;  // flags and offset, as on the wire
  Bytes options;          // a multiple of four bytes
};
Layer ipv4(const Layer& inner, const Ipv4Header& header = {});

struct Ipv6Header {
  std::string src = "2001:db8::1";
  std::string dst = "2001:db8::2";
  uint8_t tos = 0;
  uint8_t ttl = 64;
  uint32_t label = 0;
};
Layer ipv6(const Layer& inner, const Ipv6Header& header = {});

Layer arp(uint16_t operation, const std::string& sender = "192.0.2.1",
          const std::string& target = "192.0.2.2");
Layer mpls(uint32_t label, const Layer& inner);
// What is neither IP nor MPLS keeps its type as PPP's protocol. With `compressed`, that of IP takes one byte.
Layer pppoe(uint16_t session, const Layer& inner, bool compressed = false);

struct EthernetHeader {
  uint64_t dst = 0x020000000002;
  uint64_t src = 0x020000000001;
  std::vector<uint16_t> vlans;  // outermost first; of several, the first is an 802.1ad tag
};
Bytes ethernet(const Layer& inner, const EthernetHeader& header = {});

// A classic pcap file. Frame i has the timestamp i seconds and i microseconds.
Bytes pcap_file(const std::vector<Bytes>& frames, uint32_t link_type = 1);

}  // namespace weir::test
