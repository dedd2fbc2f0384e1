#include "tests/support/frames.h"

#include <arpa/inet.h>

#include "weir/base/error.h"

namespace weir::test {
namespace {

Bytes address_bytes(int family, const std::string& text) {
  Bytes bytes(family == AF_INET ? 4 : 16, '\0');
  if (inet_pton(family, text.c_str(), bytes.data()) != 1) throw Error("not an address: " + text);
  return bytes;
}

Bytes internet_checksum(ByteView bytes) {
  uint64_t sum = 0;
  for (size_t i = 0; i < bytes.size(); ++i) sum += static_cast<uint8_t>(bytes[i]) << (i % 2 == 0 ? 8 : 0);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return big_endian(sum == 0xffff ? sum : ~sum, 2);
}

Bytes with_transport_checksum(const Layer& inner, const Bytes& addresses) {
  Bytes bytes = inner.bytes;
  if (inner.checksum_at < 0) return bytes;
  const Bytes segment = bytes.substr(inner.transport_at);
  const Bytes pseudo_header =
      addresses + big_endian(inner.transport_protocol, 2) + big_endian(segment.size(), 4);
  const Bytes summed = inner.transport_protocol == IPPROTO_ICMP ? segment : pseudo_header + segment;
  return bytes.replace(inner.transport_at + inner.checksum_at, 2, internet_checksum(summed));
}

Layer transport_layer(unsigned protocol, Bytes bytes, int checksum_at) {
  return {protocol, std::move(bytes), checksum_at, 0, protocol};
}

Layer behind_extension(unsigned type, const Bytes& rest_of_header, Layer inner) {
  inner.bytes = big_endian(inner.type, 1) + rest_of_header + inner.bytes;
  inner.type = type;
  inner.transport_at += 1 + rest_of_header.size();
  return inner;
}

Bytes little_endian32(uint32_t value) { return big_endian(__builtin_bswap32(value), 4); }

}  // namespace

Bytes big_endian(uint64_t value, unsigned size) {
  Bytes bytes(size, '\0');
  for (unsigned i = size; i-- > 0; value >>= 8) bytes[i] = static_cast<char>(value);
  return bytes;
}

Bytes from_hex(std::string_view digits) {
  Bytes bytes;
  for (size_t i = 0; i < digits.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(std::string(digits.substr(i, 2)), nullptr, 16));
  }
  return bytes;
}

Layer tcp(uint16_t src_port, uint16_t dst_port, uint16_t flags, ByteView payload) {
  Bytes bytes =
      big_endian(src_port, 2) + big_endian(dst_port, 2) + big_endian(0, 8) + big_endian(0x5000 | flags, 2);
  return transport_layer(IPPROTO_TCP, bytes.append(from_hex("ffff00000000")).append(payload), 16);
}

Layer udp(uint16_t src_port, uint16_t dst_port, ByteView payload) {
  Bytes bytes = big_endian(src_port, 2) + big_endian(dst_port, 2) + big_endian(8 + payload.size(), 2);
  return transport_layer(IPPROTO_UDP, bytes.append(2, '\0').append(payload), 6);
}

Layer sctp(uint16_t src_port, uint16_t dst_port) {
  return {IPPROTO_SCTP, big_endian(src_port, 2) + big_endian(dst_port, 2) + big_endian(0, 8)};
}

Layer icmp(uint8_t type, uint8_t code) {
  return transport_layer(IPPROTO_ICMP, big_endian(type << 8 | code, 2) + big_endian(0, 6), 2);
}

Layer icmpv6(uint8_t type, uint8_t code) {
  return transport_layer(IPPROTO_ICMPV6, icmp(type, code).bytes, 2);
}

Layer extension(unsigned type, const Layer& inner) { return behind_extension(type, big_endian(0, 7), inner); }

Layer source_route(const Layer& inner) {
  return behind_extension(IPPROTO_ROUTING, from_hex("00040100000000"), inner);
}

Layer authenticated(const Layer& inner) {
  return behind_extension(IPPROTO_AH, '\1' + Bytes(10, '\0'), inner);
}

Layer ipv6_fragment(uint16_t offset, bool more, const Layer& inner, uint32_t id) {
  return behind_extension(IPPROTO_FRAGMENT, big_endian(offset << 3 | (more ? 1 : 0), 3) + big_endian(id, 4),
                          inner);
}

Layer ipv4(const Layer& inner, const Ipv4Header& header) {
  const Bytes addresses = address_bytes(AF_INET, header.src) + address_bytes(AF_INET, header.dst);
  const size_t size = 20 + header.options.size();
  Bytes bytes = big_endian(0x40 | size / 4, 1) + big_endian(header.tos, 1) +
                big_endian(size + inner.bytes.size(), 2) + big_endian(header.fragment, 4) +
                big_endian(header.ttl << 8 | inner.type, 2) + big_endian(0, 2) + addresses + header.options;
  bytes.replace(10, 2, internet_checksum(bytes));
  return {0x0800, bytes + with_transport_checksum(inner, addresses)};
}

Layer ipv6(const Layer& inner, const Ipv6Header& header) {
  const Bytes addresses = address_bytes(AF_INET6, header.src) + address_bytes(AF_INET6, header.dst);
  return {0x86dd, big_endian(0x60000000 | header.tos << 20 | header.label, 4) +
                      big_endian(inner.bytes.size(), 2) + big_endian(inner.type << 8 | header.ttl, 2) +
                      addresses + with_transport_checksum(inner, addresses)};
}

Layer arp(uint16_t operation, const std::string& sender, const std::string& target) {
  return {0x0806, from_hex("000108000604") + big_endian(operation, 2) + big_endian(EthernetHeader().src, 6) +
                      address_bytes(AF_INET, sender) + big_endian(0, 6) + address_bytes(AF_INET, target)};
}

Layer mpls(uint32_t label, const Layer& inner) {
  const uint32_t bottom = inner.type == 0x8847 ? 0 : 0x100;
  return {0x8847, big_endian(label << 12 | bottom | 64, 4) + inner.bytes};
}

Layer pppoe(uint16_t session, const Layer& inner, bool compressed) {
  const unsigned protocol = inner.type == 0x0800   ? 0x21
                            : inner.type == 0x86dd ? 0x57
                            : inner.type == 0x8847 ? 0x281
                                                   : inner.type;
  const Bytes packet = big_endian(protocol, compressed && protocol < 0x100 ? 1 : 2) + inner.bytes;
  return {0x8864, from_hex("1100") + big_endian(session, 2) + big_endian(packet.size(), 2) + packet};
}

Bytes ethernet(const Layer& inner, const EthernetHeader& header) {
  Bytes bytes = big_endian(header.dst, 6) + big_endian(header.src, 6);
  for (size_t i = 0; i < header.vlans.size(); ++i) {
    bytes +=
        big_endian(i == 0 && header.vlans.size() > 1 ? 0x88a8 : 0x8100, 2) + big_endian(header.vlans[i], 2);
  }
  return bytes + big_endian(inner.type, 2) + inner.bytes;
}

Bytes pcap_file(const std::vector<Bytes>& frames, uint32_t link_type) {
  Bytes file =
      from_hex("d4c3b2a1020004000000000000000000") + little_endian32(262144) + little_endian32(link_type);
  for (uint32_t i = 0; i < frames.size(); ++i) {
    const Bytes size = little_endian32(frames[i].size());
    file.append(little_endian32(i)).append(little_endian32(i)).append(size).append(size).append(frames[i]);
  }
  return file;
}

}  // namespace weir::test
