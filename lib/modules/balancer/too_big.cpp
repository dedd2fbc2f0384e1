#include "weir/modules/balancer/too_big.h"

#include <netinet/icmp6.h>
#include <netinet/in.h>

#include "weir/modules/balancer/flow_key.h"
#include "weir/packet/ether.h"
#include "weir/packet/icmp_quote.h"
#include "weir/packet/link_header.h"

namespace weir::balance {
namespace {

constexpr uint32_t kLeastIpv6Mtu = 1280;
constexpr uint32_t kLongestIpv4Error = 576;

uint32_t error_header_size(bool ipv6) { return (ipv6 ? 40 : 20) + 8; }

bool is_one_host(const AddressWords& address, bool ipv6) {
  const uint32_t first = address[0] >> 24;
  return ipv6 ? first != 0xff && (address[0] | address[1] | address[2] | address[3]) != 0
              : first != 0 && first != 127 && first < 224;
}

}  // namespace

bool may_answer_too_big(Burst& burst, unsigned i) noexcept {
  const HeaderEditor packet(burst, i);
  const FlowKey flow = flow_of(burst, i);
  const bool ipv6 = flow.is_ipv6();
  const bool is_first_with_df = ipv6 || (load_be16(packet.network() + 6) & 0x5fff) == 0x4000;
  const bool is_unicast_frame = ((burst.data[i][0] | burst.data[i][ether::kMacSize]) & 1) == 0;
  const bool is_redirect = ipv6 && packet.has(tag::kIcmp) && packet.transport()[0] == ND_REDIRECT;
  return is_first_with_df && is_unicast_frame && is_one_host(flow.source, ipv6) &&
         is_one_host(flow.destination, ipv6) && !is_icmp_error(packet) && !is_redirect &&
         burst.headroom(i) >= error_header_size(ipv6);
}

void answer_too_big(Burst& burst, unsigned i, uint32_t mtu) noexcept {
  const HeaderEditor packet(burst, i);
  const bool ipv6 = packet.is_ipv6();
  const uint32_t network = burst.offsets[i].network;
  const uint32_t headers = error_header_size(ipv6);
  const uint32_t size = std::min(headers + packet.readable_size(), ipv6 ? kLeastIpv6Mtu : kLongestIpv4Error);
  const uint8_t* const quoted = packet.network();
  uint8_t* const ip = resize_behind_link_header(burst, i, static_cast<int>(headers), packet.ether_type());
  burst.trim(i, network + size);
  std::swap_ranges(burst.data[i], burst.data[i] + ether::kMacSize, burst.data[i] + ether::kMacSize);

  std::memset(ip, 0, headers);
  uint8_t* const icmp = ip + headers - 8;
  const uint32_t icmp_size = size - headers + 8;
  if (ipv6) {
    ip[0] = 0x60;
    store_be16(ip + 4, icmp_size);
    ip[6] = IPPROTO_ICMPV6;
    ip[7] = 64;
    std::memcpy(ip + 8, quoted + 24, 16);
    std::memcpy(ip + 24, quoted + 8, 16);
    icmp[0] = 2;
    store_be32(icmp + 4, std::max(mtu, kLeastIpv6Mtu));
    pseudo_header(ip, IPPROTO_ICMPV6, icmp_size).add(icmp, icmp_size).store(icmp + 2);
  } else {
    store_be32(ip, 0x45000000 | size);
    ip[8] = 64;
    ip[9] = IPPROTO_ICMP;
    std::memcpy(ip + 12, quoted + 16, 4);
    std::memcpy(ip + 16, quoted + 12, 4);
    seal_ipv4_header(ip);
    store_be16(icmp, 0x0304);
    store_be16(icmp + 6, mtu);
    Checksum().add(icmp, icmp_size).store(icmp + 2);
  }
}

}  // namespace weir::balance
