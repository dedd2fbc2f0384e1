#include "weir/modules/balancer/flow_key.h"

#include <netinet/in.h>

#include "weir/packet/icmp_quote.h"

namespace weir::balance {

std::optional<FlowKey> quoted_flow(Burst& burst, unsigned i) noexcept {
  const HeaderEditor packet(burst, i);
  const std::optional<IcmpQuote> quote = is_icmp_error(packet) ? read_icmp_quote(packet) : std::nullopt;
  if (!quote) return std::nullopt;
  FlowKey flow{
      .source = quote->destination, .destination = quote->source, .kind = packet.is_ipv6() ? tag::kIpv6 : 0};
  if (quote->protocol == IPPROTO_TCP || quote->protocol == IPPROTO_UDP || quote->protocol == IPPROTO_SCTP) {
    flow.ports = std::rotl(load_be32(packet.transport() + quote->transport), 16);
    flow.kind |= quote->protocol;
  }
  return flow;
}

FleetHash::FleetHash(std::string_view key) {
  // xxHash's own way to make a secret has changed between its releases.
  for (size_t i = 0; i < secret_.size(); ++i)
    secret_[i] = XXH3_128bits_withSeed(key.data(), key.size(), i).high64;
}

uint64_t FleetHash::of_ipv6(FlowKey flow) const noexcept {
  static_assert(std::has_unique_object_representations_v<FlowKey> && tag::kIpv6 == 0x800);
  return XXH3_64bits_withSecret(&flow, sizeof flow, secret_.data(), sizeof secret_);
}

}  // namespace weir::balance
