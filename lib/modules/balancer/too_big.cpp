#include "weir/modules/balancer/too_big.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "weir/packet/answer.h"
#include "weir/packet/header_editor.h"

namespace weir::balance {

bool may_answer_too_big(Burst& burst, unsigned i) noexcept {
  const HeaderEditor packet(burst, i);
  const bool forbids_fragments = packet.is_ipv6() || (load_be16(packet.network() + 6) & 0x4000) != 0;
  return forbids_fragments && may_answer(burst, i) &&
         burst.headroom(i) >= icmp_error_headers(packet.is_ipv6());
}

void answer_too_big(Burst& burst, unsigned i, uint32_t mtu) noexcept {
  answer_with_icmp(burst, i,
                   HeaderEditor(burst, i).is_ipv6()
                       ? IcmpError{ICMP6_PACKET_TOO_BIG, 0, std::max(mtu, kLeastIpv6Mtu)}
                       : IcmpError{ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED, mtu & 0xffff});
}

}  // namespace weir::balance
