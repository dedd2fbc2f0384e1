#include "weir/packet/header_editor.h"

#include <nmmintrin.h>

#include "weir/packet/ipv6_extensions.h"

namespace weir {
namespace {

uint32_t crc32c(const uint8_t* bytes, size_t size) {
  uint64_t crc = 0;
  for (; size >= 8; size -= 8, bytes += 8) crc = _mm_crc32_u64(crc, load_unaligned<uint64_t>(bytes));
  for (; size > 0; --size) crc = _mm_crc32_u8(static_cast<uint32_t>(crc), *bytes++);
  return static_cast<uint32_t>(crc);
}

}  // namespace

void HeaderEditor::set_any_address(Side side, const AddressWords& address) noexcept {
  const unsigned parts = is_ipv6() ? 4 : 1;
  uint8_t* const field = network_ + (is_ipv6() ? 8 + 16 * side : 12 + 4 * side);
  Checksum changes;
  for (unsigned part = 0; part < parts; ++part) {
    changes.change(load_be32(field + 4 * part), address[part]);
    store_be32(field + 4 * part, address[part]);
    address_word(side, part) = address[part];
  }
  if (!is_ipv6()) changes.update(network_ + 10);
  if (burst_.offsets[i_].transport == HeaderOffsets::kAbsent) return;
  // ICMP has no pseudo-header, and under a source route the pseudo-header holds the last hop.
  if (protocol() == IPPROTO_ICMP ||
      (side == Destination && is_source_routed(network_, transport() - network_)))
    return;
  update_transport_checksum(changes);
}

bool HeaderEditor::set_port(Side side, uint32_t port) noexcept {
  uint8_t* const header = transport();
  const uint32_t other = load_be16(header + (side == Source ? 2 : 0));
  if (protocol() != IPPROTO_SCTP) [[likely]] {
    set_transport_half(2 * side, port);
  } else {
    if (has(tag::kFragment) || !burst_.is_whole(i_)) return false;
    // A CRC is linear, so the difference of two carries over, and a wrong one stays wrong.
    const uint32_t before = crc32c(header, transport_size());
    store_be16(header + 2 * side, port);
    const uint32_t crc = load_unaligned<uint32_t>(header + 8) ^ before ^ crc32c(header, transport_size());
    std::memcpy(header + 8, &crc, sizeof crc);
  }
  burst_.key.word[kWordPorts][i_] = side == Source ? port << 16 | other : other << 16 | port;
  return true;
}

void HeaderEditor::set_transport_half(unsigned offset, uint32_t value) noexcept {
  uint8_t* const field = transport() + offset;
  const uint32_t before = load_be16(field);
  store_be16(field, value);
  update_transport_checksum(Checksum().change(before, value));
}

void HeaderEditor::update_transport_checksum(const Checksum& changes) noexcept {
  uint8_t* const header = transport();
  if (protocol() == IPPROTO_TCP) return changes.update(header + 16);
  if (protocol() == IPPROTO_UDP) return changes.update_for_udp(header + 6);
  if (has(tag::kIcmp)) {
    changes.update(header + 2);
    // Only an ICMP message can be all zeros, whose checksum has the other form of zero.
    if (load_be32(header) == 0 && !is_ipv6()) store_be16(header + 2, 0xffff);
    return;
  }
  if (protocol() == IPPROTO_UDPLITE && transport_size() >= 8) return changes.update_for_udp(header + 6);
  if (protocol() == IPPROTO_DCCP && transport_size() >= 8) changes.update(header + 6);
}

bool is_source_routed(const uint8_t* ip, uint32_t size) noexcept {
  if (ip[0] >> 4 == 6) return walk_extensions(ip, size).is_source_routed;
  constexpr unsigned kPadding = 1;
  constexpr unsigned kLooseRoute = 131;
  constexpr unsigned kStrictRoute = 137;
  for (uint32_t at = 20; at + 2 < size && ip[at] != 0;) {
    if (ip[at] == kLooseRoute || ip[at] == kStrictRoute) return ip[at + 2] <= ip[at + 1];
    at += ip[at] == kPadding ? 1 : std::max<unsigned>(ip[at + 1], 2);
  }
  return false;
}

}  // namespace weir
