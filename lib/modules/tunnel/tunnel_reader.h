// Reads tunnels' headers. It is all inline, since returning these results through memory would stall each
// packet.
#pragma once

#include <netinet/in.h>

#include <optional>

#include "weir/modules/tunnel/tunnel.h"
#include "weir/packet/ether.h"

namespace weir {

// What a tunnel's headers say of the packet behind them.
struct TunnelPayload {
  DropCause fault = DropCause::None;
  unsigned offset = 0;  // from the frame's start; it may all be read
  uint32_t ether_type = 0;
  bool has_key = false;
  uint32_t key = 0;
};

namespace tunnel_headers {

inline constexpr TunnelPayload kBadTunnel{.fault = DropCause::BadTunnel};

// Each reader takes a header with `size` bytes from its start on, and gives an offset from there.
[[gnu::always_inline]] inline TunnelPayload read_vxlan(const uint8_t* header, unsigned size) {
  constexpr uint8_t kHasVni = 0x08;
  constexpr uint8_t kHasNextProtocol = 0x04;  // VXLAN-GPE
  if (size < 8 || (header[0] & (kHasVni | kHasNextProtocol)) != kHasVni) return kBadTunnel;
  return {.offset = 8, .ether_type = ether::kBridged, .has_key = true, .key = load_be32(header + 4) >> 8};
}

[[gnu::always_inline]] inline TunnelPayload read_geneve(const uint8_t* header, unsigned size) {
  // RFC 8926: neither a control message nor a critical option that is not understood may be forwarded.
  if (size < 8 || header[0] >> 6 != 0 || header[1] >> 6 != 0) return kBadTunnel;
  return {.offset = 8 + (header[0] & 0x3fU) * 4,
          .ether_type = load_be16(header + 2),
          .has_key = true,
          .key = load_be32(header + 4) >> 8};
}

[[gnu::always_inline]] inline TunnelPayload read_gre(const uint8_t* header, unsigned size, bool verifies) {
  constexpr uint32_t kHasChecksum = 0x8000;
  constexpr uint32_t kHasKey = 0x2000;
  constexpr uint32_t kHasSequence = 0x1000;
  constexpr uint32_t kRoutingOrVersion = 0x4c07;
  if (size < 4) return kBadTunnel;
  const uint32_t flags = load_be16(header);
  TunnelPayload payload{.offset = 4 + 4U * std::popcount(flags & (kHasChecksum | kHasKey | kHasSequence)),
                        .ether_type = load_be16(header + 2)};
  if ((flags & kRoutingOrVersion) != 0 || payload.offset > size) return kBadTunnel;
  const bool has_checksum = (flags & kHasChecksum) != 0;
  if (has_checksum && verifies && !Checksum().add(header, size).is_valid()) return kBadTunnel;
  payload.has_key = (flags & kHasKey) != 0;
  if (payload.has_key) payload.key = load_be32(header + (has_checksum ? 8 : 4));
  return payload;
}

[[gnu::always_inline]] inline TunnelPayload read_ip(uint32_t protocol, unsigned offset) {
  if (protocol != IPPROTO_IPIP && protocol != IPPROTO_IPV6) return kBadTunnel;
  return {.offset = offset, .ether_type = protocol == IPPROTO_IPIP ? ether::kIpv4 : ether::kIpv6};
}

[[gnu::always_inline]] inline TunnelPayload read_gue(const uint8_t* header, unsigned size) {
  if (size < 4) return kBadTunnel;
  // Variant 1 has no header: its number is the start of the IP version.
  if (header[0] >> 6 == 1) return read_ip(header[0] >> 4 == 6 ? IPPROTO_IPV6 : IPPROTO_IPIP, 0);
  return header[0] == 0 && load_be16(header + 2) == 0 ? read_ip(header[1], 4) : kBadTunnel;
}

[[gnu::always_inline]] inline std::optional<TunnelKind> kind_of_tunnel(const HeaderEditor& packet,
                                                                       std::optional<TunnelKind> wanted) {
  if (!packet.has(tag::kIp)) return std::nullopt;
  if (packet.protocol() == IPPROTO_UDP) {
    if (wanted) return usual_port(*wanted) != 0 ? wanted : std::nullopt;
    const uint32_t port = packet.has(tag::kPorts) ? load_be16(packet.transport() + 2) : 0;
    if (port == usual_port(TunnelKind::Vxlan)) return TunnelKind::Vxlan;
    if (port == usual_port(TunnelKind::Geneve)) return TunnelKind::Geneve;
    if (port == usual_port(TunnelKind::Gue)) return TunnelKind::Gue;
    return std::nullopt;
  }
  std::optional<TunnelKind> found;
  if (packet.protocol() == IPPROTO_GRE) found = TunnelKind::Gre;
  if (packet.protocol() == IPPROTO_IPIP || packet.protocol() == IPPROTO_IPV6) found = TunnelKind::Ipip;
  return !wanted || wanted == found ? found : std::nullopt;
}

[[gnu::always_inline]] inline TunnelPayload read_over_udp(const HeaderEditor& packet, TunnelKind kind,
                                                          unsigned size, bool verifies) {
  const uint8_t* const udp = packet.transport();
  if (verifies && load_be16(udp + 4) != size) return kBadTunnel;
  if (verifies && load_be16(udp + 6) != 0 &&
      !pseudo_header(packet.network(), IPPROTO_UDP, size).add(udp, size).is_valid())
    return kBadTunnel;
  TunnelPayload payload = kind == TunnelKind::Vxlan    ? read_vxlan(udp + 8, size - 8)
                          : kind == TunnelKind::Geneve ? read_geneve(udp + 8, size - 8)
                                                       : read_gue(udp + 8, size - 8);
  payload.offset += 8;
  return payload;
}

}  // namespace tunnel_headers

// Without `kind`, goes by the protocol and the usual UDP ports. `verifies` is for lengths and checksums.
[[gnu::always_inline]] inline TunnelPayload read_tunnel(Burst& burst, unsigned i,
                                                        std::optional<TunnelKind> kind,
                                                        bool verifies) noexcept {
  using namespace tunnel_headers;
  const HeaderEditor packet(burst, i);
  kind = kind_of_tunnel(packet, kind);
  if (!kind) return {.fault = DropCause::NotTunnel};
  if (packet.has(tag::kFragment)) return kBadTunnel;

  const HeaderOffsets& offsets = burst.offsets[i];
  const uint32_t end = offsets.network + packet.ip_size();
  verifies = verifies && end <= burst.length[i];
  const unsigned size = std::min(end, burst.length[i]) - offsets.transport;
  TunnelPayload payload = kind == TunnelKind::Gre    ? read_gre(packet.transport(), size, verifies)
                          : kind == TunnelKind::Ipip ? read_ip(packet.protocol(), 0)
                                                     : read_over_udp(packet, *kind, size, verifies);
  const uint32_t type = payload.ether_type;
  const bool is_known =
      type == ether::kBridged || type == ether::kIpv4 || type == ether::kIpv6 || ether::is_mpls(type);
  if (!is_known || payload.offset + (type == ether::kBridged ? ether::kHeaderSize : 1) > size)
    return kBadTunnel;
  payload.offset += offsets.transport;
  return payload;
}

}  // namespace weir
