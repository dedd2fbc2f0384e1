#include "weir/modules/fragments/tunnelled.h"

#include <netinet/ip.h>

#include "weir/modules/tunnel/tunnel_reader.h"
#include "weir/packet/ipv6_extensions.h"
#include "weir/packet/link_header.h"

namespace weir::fragments {
namespace {

struct Carried {
  ByteView addresses;  // empty if there is no fragment
  uint32_t id = 0;
  uint32_t offset = 0;  // counts eight bytes
  uint32_t tunnel_key = 0;
};

// Other traffic uses the tunnels' ports too, and only its length tells it from a fragment.
bool fills_payload(uint32_t ip_size, uint32_t room) {
  constexpr uint32_t kMostPadded = 46;
  return ip_size == room || (ip_size < room && room <= kMostPadded);
}

[[gnu::always_inline]] inline Carried find_carried(Burst& burst, unsigned i) noexcept {
  const TunnelPayload payload = read_tunnel(burst, i, std::nullopt, false);
  if (payload.fault != DropCause::None) return {};
  const uint32_t end = burst.offsets[i].network + HeaderEditor(burst, i).ip_size();
  const uint32_t readable = std::min(end, burst.length[i]);
  uint32_t at = payload.offset;
  uint32_t type = payload.ether_type;
  if (type == ether::kBridged) {
    at += size_with_tags(burst.data[i] + at, readable - at);
    type = load_be16(burst.data[i] + at - 2);
  }
  const uint8_t* const ip = burst.data[i] + at;
  const auto bytes = [&](size_t from, size_t size) {
    return ByteView(reinterpret_cast<const char*>(ip) + from, size);
  };
  if (type == ether::kIpv4 && readable - at >= sizeof(iphdr)) {
    const uint32_t field = load_be16(ip + 6);
    if ((field & (IP_MF | IP_OFFMASK)) != 0 && fills_payload(load_be16(ip + 2), end - at))
      return {bytes(12, 8), uint32_t{ip[9]} << 16 | load_be16(ip + 4), field & IP_OFFMASK, payload.key};
  } else if (type == ether::kIpv6 && readable - at >= kIpv6HeaderSize) {
    const ExtensionChain chain = walk_extensions(ip, readable - at);
    if (chain.is_fragment && fills_payload(kIpv6HeaderSize + load_be16(ip + 4), end - at))
      return {bytes(8, 32), chain.fragment_id, chain.fragment_offset, payload.key};
  }
  return {};
}

}  // namespace

PacketMask carrying_fragments(Burst& burst, PacketMask packets) noexcept {
  PacketMask found = 0;
  for (const unsigned i : Bits(packets)) found |= PacketMask{!find_carried(burst, i).addresses.empty()} << i;
  return found;
}

Fragment read_carried_fragment(Burst& burst, unsigned i, const KeyedHash& hash) noexcept {
  const Carried carried = find_carried(burst, i);
  const uint64_t ends = hash(carried.addresses);
  // No other name has a bit there, so no sender can make this one a real datagram's.
  const uint64_t kind = uint64_t{1} << 63 | burst.in_port;
  return {.datagram = hash(ends, uint64_t{carried.tunnel_key} << 32 | carried.id, kind),
          .piece = {.begin = carried.offset * 8, .end = carried.offset * 8},
          .ends = static_cast<uint32_t>(ends)};
}

}  // namespace weir::fragments
