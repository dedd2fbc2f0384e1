#include "weir/packet/encapsulation.h"

#include "weir/packet/checksum.h"
#include "weir/packet/ether.h"
#include "weir/packet/ipv6_extensions.h"

namespace weir {
namespace {

// Labels do not say what they carry, and a pseudowire's MAC address may start like an IP header. So what no
// router would take for IP is some other payload, and not malformed.
uint16_t ip_type_behind_labels(const uint8_t* ip, uint32_t readable, uint32_t on_wire) {
  if (readable < 20) return 0;
  if (ip[0] >> 4 == 6)
    return readable >= kIpv6HeaderSize && kIpv6HeaderSize + load_be16(ip + 4) <= on_wire ? ether::kIpv6 : 0;
  const uint32_t header = (ip[0] & 0xfU) * 4;
  const uint32_t total = load_be16(ip + 2);
  const bool fits = header >= 20 && header <= readable && header <= total && total <= on_wire;
  return ip[0] >> 4 == 4 && fits && Checksum().add(ip, header).is_valid() ? ether::kIpv4 : 0;
}

Encapsulation read_labels(const uint8_t* bytes, uint32_t at, uint32_t readable, uint32_t on_wire) {
  for (unsigned labels = 0; labels < kMaxLabels; ++labels) {
    if (at + kLabelSize > readable) return {Malformed::ShortMpls};
    const uint32_t entry = load_be32(bytes + at);
    at += kLabelSize;
    if ((entry & kBottomOfStack) != 0) {
      return {.ip_type = ip_type_behind_labels(bytes + at, readable - at, on_wire - at),
              .size = static_cast<uint16_t>(at),
              .word = load_be32(bytes)};
    }
  }
  return {Malformed::TooManyLabels};
}

// Linux looks at neither the version nor the code, so other values there must not hide a packet.
Encapsulation read_session(const uint8_t* bytes, uint32_t readable, uint32_t on_wire) {
  if (readable < ppp::kSessionHeaderSize + 2) return {Malformed::ShortPppoe};
  const uint8_t* const field = bytes + ppp::kSessionHeaderSize;
  const bool is_compressed = (field[0] & 1) != 0;  // RFC 1661 6.5
  const uint32_t protocol = is_compressed ? field[0] : load_be16(field);
  const uint16_t size = ppp::kSessionHeaderSize + (is_compressed ? 1 : 2);
  const uint32_t end = ppp::kSessionHeaderSize + load_be16(bytes + 4);
  if (end < size || end > on_wire) return {Malformed::ShortPppoe};
  readable = std::min(readable, end);

  Encapsulation found{.size = size};
  if (ppp::is_mpls(protocol)) {
    found = read_labels(bytes, size, readable, end);
  } else if (protocol == ppp::kIpv4 || protocol == ppp::kIpv6) {
    const bool ipv6 = protocol == ppp::kIpv6;
    if (readable - size < (ipv6 ? kIpv6HeaderSize : 20)) return {Malformed::ShortIp};
    const uint8_t* const ip = bytes + size;
    if (size + (ipv6 ? kIpv6HeaderSize + load_be16(ip + 4) : load_be16(ip + 2)) > end)
      return {Malformed::IpTotalLength};
    found.ip_type = ipv6 ? ether::kIpv6 : ether::kIpv4;
  }
  found.word = uint32_t{load_be16(bytes + 2)} << 16 | protocol;
  return found;
}

}  // namespace

Encapsulation read_encapsulation(uint32_t ether_type, const uint8_t* bytes, uint32_t readable,
                                 uint32_t on_wire) noexcept {
  return ether_type == ether::kPppoe ? read_session(bytes, readable, on_wire)
                                     : read_labels(bytes, 0, readable, on_wire);
}

}  // namespace weir
