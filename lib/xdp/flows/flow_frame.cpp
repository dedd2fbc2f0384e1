#include "weir/xdp/flows/flow_frame.h"

#include <netinet/ip.h>

#include <cstring>

#include "weir/packet/ether.h"

namespace weir::flows {
namespace {

// Stands for a sum of zero. Once the actions have updated it, its complement is the change that they made.
constexpr uint16_t kBlankChecksum = 0xffff;
constexpr size_t kIpChecksumAt = 10;

// Where the parts of a key lie in its frame.
struct Places {
  explicit Places(const FlowKey& key)
      : ipv6((key.kind & WEIR_FLOW_IPV6) != 0),
        tcp((key.kind & WEIR_FLOW_TCP) != 0),
        tags_size(sizeof key.tags[0] * ((key.tags[0] != 0 ? 1 : 0) + (key.tags[1] != 0 ? 1 : 0))),
        ip(ether::kHeaderSize + tags_size),
        ttl(ip + (ipv6 ? 7 : 8)),
        addresses(ip + (ipv6 ? 8 : 12)),
        transport(ip + (ipv6 ? 40 : 20)),
        transport_checksum(transport + (tcp ? 16 : 6)),
        end(transport + (tcp ? 20 : 8)) {}

  bool ipv6;
  bool tcp;
  size_t tags_size;
  size_t ip;
  size_t ttl;
  size_t addresses;
  size_t transport;
  size_t transport_checksum;
  size_t end;
};

uint16_t added_to(const uint8_t* checksum) {
  return static_cast<uint16_t>(~load_unaligned<uint16_t>(checksum));
}

}  // namespace

void write_headers(const FlowKey& key, uint8_t* frame) {
  const Places at(key);
  std::memset(frame, 0, at.end);
  std::memcpy(frame, key.macs, sizeof key.macs);
  std::memcpy(frame + sizeof key.macs, key.tags, at.tags_size);
  uint8_t* const ip = frame + at.ip;
  store_be16(ip - 2, at.ipv6 ? ether::kIpv6 : ether::kIpv4);
  ip[at.ipv6 ? 6 : 9] = at.tcp ? IPPROTO_TCP : IPPROTO_UDP;
  const size_t packet_end = key.length - (key.details >> WEIR_FLOW_PADDING_SHIFT);
  if (at.ipv6) {
    store_be32(ip, 0x60000000 | key.tos << 20 | (key.details & WEIR_IP_LABEL));
    store_be16(ip + 4, packet_end - at.transport);
  } else {
    store_be16(ip, 0x4500 | key.tos);
    store_be16(ip + 2, packet_end - at.ip);
    store_be16(ip + 6, (key.details & WEIR_IP_DONT_FRAGMENT) != 0 ? IP_DF : 0);
    store_be16(ip + kIpChecksumAt, kBlankChecksum);
  }
  frame[at.ttl] = key.ttl;
  std::memcpy(frame + at.addresses, key.addresses, at.transport - at.addresses);
  std::memcpy(frame + at.transport, &key.ports, sizeof key.ports);
  if (at.tcp) store_be16(frame + at.transport + 12, 0x5000 | (key.kind & WEIR_FLOW_TCP_FLAGS));
  store_be16(frame + at.transport_checksum, kBlankChecksum);
}

void read_rewrite(const FlowKey& key, const uint8_t* frame, FlowDecision& decision) {
  FlowKey& after = decision.after;
  after = key;
  std::memcpy(after.macs, frame, sizeof after.macs);
  const uint8_t* next = frame + sizeof after.macs;
  for (uint32_t& vlan : after.tags) {
    vlan = ether::is_vlan(load_be16(next)) ? load_unaligned<uint32_t>(next) : 0;
    if (vlan != 0) next += sizeof vlan;
  }
  const Places at(after);
  after.tos = static_cast<uint8_t>(load_be16(frame + at.ip) >> (at.ipv6 ? 4 : 0));
  after.ttl = frame[at.ttl];
  std::memcpy(after.addresses, frame + at.addresses, at.transport - at.addresses);
  std::memcpy(&after.ports, frame + at.transport, sizeof after.ports);

  decision.growth = static_cast<int8_t>(at.ip - Places(key).ip);
  decision.ip_sum = at.ipv6 ? 0 : added_to(frame + at.ip + kIpChecksumAt);
  decision.transport_sum = added_to(frame + at.transport_checksum);
  const bool sums_change = decision.ip_sum != 0 || decision.transport_sum != 0;
  decision.rewrites = sums_change || std::memcmp(&after, &key, sizeof key) != 0 ? 1 : 0;
}

conntrack::Tuple tuple_of(const FlowKey& key) {
  const Places at(key);
  const unsigned parts = at.ipv6 ? 4 : 1;
  AddressWords source{};
  AddressWords destination{};
  for (unsigned part = 0; part < parts; ++part) {
    source[part] = ntohl(key.addresses[part]);
    destination[part] = ntohl(key.addresses[parts + part]);
  }
  const uint32_t ports = ntohl(key.ports);
  return conntrack::make_tuple(at.ipv6, at.tcp ? IPPROTO_TCP : IPPROTO_UDP, source, ports >> 16, destination,
                               ports & 0xffff);
}

}  // namespace weir::flows
