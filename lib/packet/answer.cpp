#include "weir/packet/answer.h"

#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "weir/packet/ether.h"
#include "weir/packet/icmp_quote.h"
#include "weir/packet/link_header.h"

namespace weir {
namespace {

constexpr uint32_t kLongestIpv4Error = 576;

// Ends the frame behind a new IP header at `ip` and `payload` more bytes, and addresses it to the sender of
// the header at `asked`, which may be the same place. Returns where the payload starts.
uint8_t* turn_back(Burst& burst, unsigned i, uint8_t* ip, const uint8_t* asked, uint8_t protocol,
                   uint32_t payload) {
  const bool ipv6 = asked[0] >> 4 == 6;
  const uint32_t size = ipv6 ? 40 : 20;
  uint8_t header[40] = {};
  if (ipv6) {
    header[0] = 0x60;
    store_be16(header + 4, payload);
    header[6] = protocol;
    header[7] = kAnswerTtl;
    std::memcpy(header + 8, asked + 24, 16);
    std::memcpy(header + 24, asked + 8, 16);
  } else {
    store_be32(header, 0x45000000 | (size + payload));
    header[6] = protocol == IPPROTO_TCP ? 0x40 : 0;  // TCP's segments say "don't fragment"
    header[8] = kAnswerTtl;
    header[9] = protocol;
    std::memcpy(header + 12, asked + 16, 4);
    std::memcpy(header + 16, asked + 12, 4);
    seal_ipv4_header(header);
  }
  std::memcpy(ip, header, size);
  burst.trim(i, burst.offsets[i].network + size + payload);
  mend_pppoe_length(burst.data[i], burst.offsets[i], size + payload);
  std::swap_ranges(burst.data[i], burst.data[i] + ether::kMacSize, burst.data[i] + ether::kMacSize);
  return ip + size;
}

// A sender on this machine, such as a container behind a veth, leaves just the pseudo-header's sum in the
// field, for a NIC to finish.
bool is_left_to_nic(const Checksum& pseudo, const uint8_t* field) {
  uint16_t finished = 0;
  pseudo.store(&finished);
  return (finished ^ load_unaligned<uint16_t>(field)) == 0xffff;
}

}  // namespace

bool may_answer(Burst& burst, unsigned i, bool even_later_ipv6) noexcept {
  const HeaderEditor packet(burst, i);
  const bool ipv6 = packet.is_ipv6();
  const bool is_later = packet.has(tag::kFragment) && !packet.has(tag::kFirstFragment);
  if (!packet.has(tag::kIp) || (is_later && !(ipv6 && even_later_ipv6))) return false;
  const bool is_unicast_frame = ((burst.data[i][0] | burst.data[i][ether::kMacSize]) & 1) == 0;
  const bool is_redirect = ipv6 && packet.has(tag::kIcmp) && packet.transport()[0] == ND_REDIRECT;
  return is_unicast_frame && is_one_host(packet.address(HeaderEditor::Source), ipv6) &&
         is_one_host(packet.address(HeaderEditor::Destination), ipv6) && !is_icmp_error(packet) &&
         !is_redirect && !is_labelled(burst.data[i], burst.offsets[i]);
}

bool has_bad_checksum(Burst& burst, unsigned i) noexcept {
  const HeaderEditor packet(burst, i);
  const uint8_t* const ip = packet.network();
  if (!packet.is_ipv6() && !Checksum().add(ip, size_t{ip[0] & 0xfU} * 4).is_valid()) return true;
  const bool is_udp = packet.has(tag::kPorts) && packet.protocol() == IPPROTO_UDP;
  if (!is_udp && !packet.has(tag::kTcp) && !packet.has(tag::kIcmp)) return false;
  if (packet.has(tag::kFragment) || packet.readable_size() < packet.ip_size()) return false;

  const uint8_t* const transport = packet.transport();
  uint32_t size = packet.transport_size();
  if (is_udp) {
    if (load_be16(transport + 6) == 0) return packet.is_ipv6();
    const uint32_t stated = load_be16(transport + 4);
    if (stated < 8 || stated > size) return true;
    size = stated;
  }
  if (packet.has(tag::kIcmp) && !packet.is_ipv6()) return !Checksum().add(transport, size).is_valid();
  Checksum sum = pseudo_header(ip, packet.protocol(), size);
  if (packet.has(tag::kPorts) && is_left_to_nic(sum, transport + (is_udp ? 6 : 16))) return false;
  return !sum.add(transport, size).is_valid();
}

void answer_with_icmp(Burst& burst, unsigned i, IcmpError error,
                      const std::optional<AddressWords>& source) noexcept {
  const HeaderEditor packet(burst, i);
  const bool ipv6 = packet.is_ipv6();
  const uint32_t headers = icmp_error_headers(ipv6);
  const uint32_t size =
      8 + std::min(packet.readable_size(), (ipv6 ? kLeastIpv6Mtu : kLongestIpv4Error) - headers);
  const uint8_t* const session = packet.behind_tags();
  const uint32_t session_size = burst.offsets[i].encapsulation;
  uint8_t* const moved = resize_behind_link_header(burst, i, static_cast<int>(headers), packet.ether_type());
  uint8_t* const ip = std::copy_n(session, session_size, moved);
  uint8_t* const icmp =
      turn_back(burst, i, ip, packet.network(), ipv6 ? uint8_t{IPPROTO_ICMPV6} : uint8_t{IPPROTO_ICMP}, size);
  if (source) {
    for (unsigned part = 0; part < (ipv6 ? 4 : 1); ++part)
      store_be32(ip + (ipv6 ? 8 : 12) + 4 * part, (*source)[part]);
    if (!ipv6) seal_ipv4_header(ip);
  }
  store_be32(icmp, uint32_t{error.type} << 24 | uint32_t{error.code} << 16);
  store_be32(icmp + 4, error.rest);
  (ipv6 ? pseudo_header(ip, IPPROTO_ICMPV6, size) : Checksum()).add(icmp, size).store(icmp + 2);
}

void answer_with_reset(Burst& burst, unsigned i) noexcept {
  const HeaderEditor packet(burst, i);
  const uint8_t* const asked = packet.transport();
  const uint8_t flags = asked[13];
  uint8_t reset[20] = {};
  std::memcpy(reset, asked + 2, 2);
  std::memcpy(reset + 2, asked, 2);
  reset[12] = sizeof reset / 4 << 4;
  if ((flags & TH_ACK) != 0) {
    std::memcpy(reset + 4, asked + 8, 4);
    reset[13] = TH_RST;
  } else {
    const uint32_t data = packet.ip_size() - (burst.offsets[i].payload - burst.offsets[i].network);
    const uint32_t controls = std::popcount(unsigned{flags} & (TH_SYN | TH_FIN));
    store_be32(reset + 8, load_be32(asked + 4) + data + controls);
    reset[13] = TH_RST | TH_ACK;
  }
  uint8_t* const ip = packet.network();
  uint8_t* const tcp = turn_back(burst, i, ip, ip, IPPROTO_TCP, sizeof reset);
  pseudo_header(ip, IPPROTO_TCP, sizeof reset).add(reset, sizeof reset).store(reset + 16);
  std::memcpy(tcp, reset, sizeof reset);
}

}  // namespace weir
