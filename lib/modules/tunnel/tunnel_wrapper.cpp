#include "weir/modules/tunnel/tunnel_wrapper.h"

#include <netinet/in.h>

#include "weir/packet/ether.h"
#include "weir/packet/link_header.h"

namespace weir {
namespace {

constexpr uint16_t kBothMacs = TunnelSpec::kSourceMac | TunnelSpec::kDestinationMac;

// Writes what follows the IP and UDP headers, and returns its size.
unsigned write_tunnel_header(uint8_t* at, TunnelKind kind, const TunnelSpec& spec) {
  switch (kind) {
    case TunnelKind::Vxlan:
    case TunnelKind::Geneve:
      store_be32(at, kind == TunnelKind::Vxlan ? 0x08000000 : ether::kBridged);
      store_be32(at + 4, spec.key << 8);
      return 8;
    case TunnelKind::Gre:
      store_be32(at, (spec.has(TunnelSpec::kKey) ? 0x20000000 : 0) | ether::kBridged);
      store_be32(at + 4, spec.key);
      return spec.has(TunnelSpec::kKey) ? 8 : 4;
    case TunnelKind::Gue:
      return 4;
    case TunnelKind::Ipip:
      break;
  }
  return 0;
}

// `size` is at least 16. A call to memcpy would cost as much as the rest of the push.
[[gnu::always_inline]] inline void copy_headers(uint8_t* to, const uint8_t* from, unsigned size) {
  std::memcpy(to, from, 16);
  if (size > 32) std::memcpy(to + 16, from + 16, 16);
  if (size > 48) std::memcpy(to + 32, from + 32, 16);
  std::memcpy(to + size - 16, from + size - 16, 16);
}

}  // namespace

TunnelWrapper::TunnelWrapper(TunnelKind kind, const TunnelSpec& spec, uint32_t source_spread)
    : macs_(spec.macs),
      // Geneve differs from VXLAN, and one key from another, only in bytes that never change.
      shape_{kind == TunnelKind::Geneve ? TunnelKind::Vxlan : kind, 0,
             static_cast<uint16_t>((spec.options & ~TunnelSpec::kKey) |
                                   (source_spread != 0 ? kSpreadsSource : 0))},
      tos_(spec.tos),
      source_spread_(source_spread) {
  const uint8_t protocol = spec.port != 0 ? IPPROTO_UDP : kind == TunnelKind::Gre ? IPPROTO_GRE : 0;
  uint8_t* at = headers_.data();
  if (spec.has(TunnelSpec::kIpv6)) {
    at[6] = protocol;
    at[7] = spec.ttl;
    for (unsigned part = 0; part < 4; ++part) {
      store_be32(at + 8 + 4 * part, spec.source[part]);
      store_be32(at + 24 + 4 * part, spec.destination[part]);
    }
    at += 40;
  } else {
    store_be16(at + 6, spec.has(TunnelSpec::kMayFragment) ? 0 : 0x4000);
    at[8] = spec.ttl;
    at[9] = protocol;
    store_be32(at + 12, spec.source[0]);
    store_be32(at + 16, spec.destination[0]);
    ipv4_sum_.add(at, 20);
    at += 20;
  }
  if (spec.port != 0) {
    store_be16(at + 2, spec.port);
    at += 8;
  }
  at += write_tunnel_header(at, kind, spec);
  shape_.size = static_cast<uint8_t>(at - headers_.data());
}

[[gnu::always_inline]] inline void TunnelWrapper::fill_in(Shape shape, uint8_t* ip, uint32_t ip_size,
                                                          uint32_t tos, uint32_t hash,
                                                          bool inner_ipv6) const noexcept {
  const uint8_t inner_protocol = inner_ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP;
  const bool is_ipip = shape.kind == TunnelKind::Ipip;
  const unsigned header_size = shape.has(TunnelSpec::kIpv6) ? 40 : 20;
  const uint32_t spread = (shape.options & kSpreadsSource) != 0 ? hash & source_spread_ : 0;
  if (spread != 0) {
    uint8_t* const word = ip + (shape.has(TunnelSpec::kIpv6) ? 20 : 12);
    store_be32(word, load_be32(word) | spread);
  }
  if (shape.has(TunnelSpec::kIpv6)) {
    store_be32(ip, 0x60000000 | tos << 20 | (hash & 0xfffff));
    store_be16(ip + 4, ip_size - 40);
    if (is_ipip) ip[6] = inner_protocol;
  } else {
    const uint32_t first = kIpv4Start | tos << 16 | ip_size;
    Checksum sum = ipv4_sum_;
    sum.add(first).add(spread);
    store_be32(ip, first);
    if (is_ipip) sum.add(ip[9] = inner_protocol);
    if (shape.has(TunnelSpec::kMayFragment)) [[unlikely]] {
      // Fragments are joined by this id, so it must differ from packet to packet.
      static thread_local uint16_t next_id = 0;
      const uint16_t id = ++next_id + hash;
      store_be16(ip + 4, id);
      sum.add(id);
    }
    sum.store(ip + 10);
  }
  uint8_t* const behind = ip + header_size;
  if (shape.kind == TunnelKind::Gre) {
    if (shape.has(TunnelSpec::kCarriesIp)) store_be16(behind + 2, inner_ipv6 ? ether::kIpv6 : ether::kIpv4);
  } else if (!is_ipip) {
    store_be16(behind, kFirstDynamicPort | hash >> 18);
    store_be16(behind + 4, ip_size - header_size);
    if (shape.kind == TunnelKind::Gue) behind[9] = inner_protocol;
  }
}

[[gnu::always_inline]] inline DropCause TunnelWrapper::wrap_as(Shape shape, Burst& burst, unsigned i,
                                                               uint32_t hash) const noexcept {
  const HeaderEditor inner(burst, i);
  const bool carries_ip = shape.has(TunnelSpec::kCarriesIp);
  if (carries_ip && !inner.has(tag::kIp)) return DropCause::NotIp;
  const uint32_t ip_size = shape.size + (carries_ip ? inner.ip_size() : burst.wire_length(i));
  if (ip_size > UINT16_MAX) return DropCause::TooBig;
  const int growth = shape.size + (carries_ip ? 0 : ether::kHeaderSize);
  if (burst.headroom(i) < static_cast<size_t>(growth)) return DropCause::NoHeadroom;

  const uint32_t tos = tos_ | (inner.has(tag::kIp) ? inner.tos() & shape.inherited_tos() : 0);
  const uint32_t ether_type = shape.has(TunnelSpec::kIpv6) ? ether::kIpv6 : ether::kIpv4;
  uint8_t* ip = nullptr;
  if (carries_ip) {
    remove_encapsulation(burst, i);
    ip = resize_behind_link_header(burst, i, growth, ether_type);
    burst.trim(i, burst.offsets[i].network + ip_size);
  } else {
    uint8_t* const frame = burst.data[i] - growth;
    if (!shape.has(TunnelSpec::kSourceMac) || !shape.has(TunnelSpec::kDestinationMac))
      std::memcpy(frame, burst.data[i], sizeof macs_);
    store_be16(frame + sizeof macs_, ether_type);
    burst.grow_front(i, growth);
    burst.offsets[i].network = ether::kHeaderSize;
    burst.offsets[i].encapsulation = 0;
    ip = frame + ether::kHeaderSize;
  }
  uint8_t* const macs = carries_ip ? burst.data[i] : ip - ether::kHeaderSize;
  if (shape.has(TunnelSpec::kSourceMac) && shape.has(TunnelSpec::kDestinationMac)) {
    std::memcpy(macs, macs_.data(), sizeof macs_);
  } else if (shape.has(TunnelSpec::kDestinationMac)) {
    std::memcpy(macs, macs_.data(), ether::kMacSize);
  } else if (shape.has(TunnelSpec::kSourceMac)) {
    std::memcpy(macs + ether::kMacSize, macs_.data() + ether::kMacSize, ether::kMacSize);
  }
  copy_headers(ip, headers_.data(), shape.size);
  fill_in(shape, ip, ip_size, tos, hash, inner.is_ipv6());

  if (shape.has(TunnelSpec::kChecksum) && burst.is_whole(i)) {
    uint8_t* const udp = ip + (shape.has(TunnelSpec::kIpv6) ? 40 : 20);
    const auto udp_size = static_cast<uint32_t>(ip + ip_size - udp);
    pseudo_header(ip, IPPROTO_UDP, udp_size).add(udp, udp_size).store_for_udp(udp + 6);
  }
  return DropCause::None;
}

template <class Visit>
[[gnu::always_inline]] inline void TunnelWrapper::with_shape(Visit visit) const noexcept {
  constexpr Shape kVxlan{TunnelKind::Vxlan, 36, kBothMacs};
  constexpr Shape kGre{TunnelKind::Gre, 24, kBothMacs};
  constexpr Shape kKeyedGre{TunnelKind::Gre, 28, kBothMacs};
  constexpr Shape kIpip{TunnelKind::Ipip, 20, TunnelSpec::kCarriesIp};
  if (shape_ == kIpip) return visit(kIpip);
  if (shape_ == kVxlan) return visit(kVxlan);
  if (shape_ == kGre) return visit(kGre);
  if (shape_ == kKeyedGre) return visit(kKeyedGre);
  visit(shape_);
}

DropCause TunnelWrapper::wrap(Burst& burst, unsigned i, uint32_t hash) const noexcept {
  DropCause cause = DropCause::None;
  with_shape([&](Shape shape) __attribute__((always_inline)) { cause = wrap_as(shape, burst, i, hash); });
  return cause;
}

void TunnelWrapper::wrap_all(Burst& burst, PacketMask packets, const uint32_t* hashes,
                             Drops& drops) const noexcept {
  if (packets == ~PacketMask{0} && (shape_.options & ~TunnelSpec::kInheritTos) == kBothMacs && has_avx2() &&
      wrap_full_burst(burst, hashes))
    return;
  with_shape([&](Shape shape) __attribute__((always_inline)) {
    for (const unsigned i : Bits(packets)) {
      const DropCause cause = wrap_as(shape, burst, i, hashes[i]);
      if (cause != DropCause::None) [[unlikely]]
        drops.add(i, cause);
    }
  });
}

}  // namespace weir
