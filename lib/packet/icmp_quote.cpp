#include "weir/packet/icmp_quote.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "weir/packet/ipv6_extensions.h"

namespace weir {

bool is_icmp_error(const HeaderEditor& packet) noexcept {
  if (!packet.has(tag::kIcmp)) return false;
  const uint8_t type = packet.transport()[0];
  if (packet.is_ipv6()) return (type & ICMP6_INFOMSG_MASK) == 0;
  return type == ICMP_DEST_UNREACH || type == ICMP_SOURCE_QUENCH || type == ICMP_REDIRECT ||
         type == ICMP_TIME_EXCEEDED || type == ICMP_PARAMETERPROB;
}

// The quoted header's own lengths are those of the whole packet, and say nothing of the quote.
std::optional<IcmpQuote> read_icmp_quote(const HeaderEditor& packet) noexcept {
  const bool ipv6 = packet.is_ipv6();
  IcmpQuote quote{.end = packet.transport_size()};
  if (packet.has(tag::kFragment) || quote.end < IcmpQuote::kNetwork + (ipv6 ? kIpv6HeaderSize : 20))
    return std::nullopt;
  const uint8_t* const ip = packet.transport() + IcmpQuote::kNetwork;
  const uint32_t readable = quote.end - IcmpQuote::kNetwork;
  uint32_t headers = (ip[0] & 0xfU) * 4;
  if (ip[0] >> 4 != (ipv6 ? 6 : 4) || (!ipv6 && headers < 20)) return std::nullopt;
  for (unsigned part = 0; part < (ipv6 ? 4 : 1); ++part) {
    quote.source[part] = load_be32(ip + (ipv6 ? 8 : 12) + 4 * part);
    quote.destination[part] = load_be32(ip + (ipv6 ? 24 : 16) + 4 * part);
  }
  if (quote.source != packet.address(HeaderEditor::Destination)) return std::nullopt;

  uint32_t protocol = ip[9];
  if (ipv6) {
    const ExtensionChain chain = walk_extensions(ip, readable);
    if (chain.end != ExtensionChain::End::Protocol) return quote;
    protocol = chain.protocol;
    headers = chain.size;
  } else if ((load_be16(ip + 6) & IP_OFFMASK) != 0) {
    return quote;
  }
  if (headers + IcmpQuote::kLeastTransport > readable) return quote;
  quote.protocol = protocol;
  quote.transport = IcmpQuote::kNetwork + headers;
  return quote;
}

}  // namespace weir
