#include "weir/modules/balancer/flow_key.h"

#include <netinet/in.h>
#include <netinet/ip_icmp.h>
#include <sys/random.h>

#include "weir/base/error.h"
#include "weir/modules/balancer/spec.h"

namespace weir::balance {
namespace {

// Where a quoted packet's ports would be.
struct QuotedTransport {
  uint32_t protocol = 0;
  size_t offset = 0;
  bool is_fragment = false;
};

QuotedTransport behind_quoted_ipv6(const uint8_t* ip, size_t size) {
  QuotedTransport found{ip[6], 40};
  while (found.offset + 8 <= size) {
    const uint8_t* const header = ip + found.offset;
    if (found.protocol == IPPROTO_FRAGMENT) {
      found = {header[0], found.offset + 8, (load_be16(header + 2) & 0xfff8) != 0};
    } else if (found.protocol == IPPROTO_HOPOPTS || found.protocol == IPPROTO_ROUTING ||
               found.protocol == IPPROTO_DSTOPTS) {
      found = {header[0], found.offset + (header[1] + size_t{1}) * 8};
    } else {
      break;
    }
    if (found.is_fragment) break;
  }
  return found;
}

}  // namespace

bool is_icmp_error(const Burst& burst, unsigned i) noexcept {
  const uint32_t tags = burst.key.word[kWordTag][i];
  if ((tags & tag::kIcmp) == 0) return false;
  const uint8_t type = burst.data[i][burst.offsets[i].transport];
  if ((tags & tag::kIpv6) != 0) return type < 128;
  return type == ICMP_DEST_UNREACH || type == ICMP_SOURCE_QUENCH || type == ICMP_REDIRECT ||
         type == ICMP_TIME_EXCEEDED || type == ICMP_PARAMETERPROB;
}

std::optional<FlowKey> quoted_flow(const Burst& burst, unsigned i) noexcept {
  const FlowKey outer = flow_of(burst, i);
  const bool ipv6 = outer.is_ipv6();
  const size_t network = burst.offsets[i].network;
  const size_t stated =
      ipv6 ? load_be16(burst.data[i] + network + 4) + 40 : load_be16(burst.data[i] + network + 2);
  const size_t start = burst.offsets[i].transport + 8;
  const size_t end = std::min<size_t>(burst.length[i], network + stated);
  if (start + (ipv6 ? 40 : 20) > end) return std::nullopt;
  const uint8_t* const ip = burst.data[i] + start;
  if (ip[0] >> 4 != (ipv6 ? 6 : 4) || (!ipv6 && (ip[0] & 0xf) < 5)) return std::nullopt;

  FlowKey flow{.source = Address::from_wire(ip + (ipv6 ? 24 : 16), ipv6).words,
               .destination = Address::from_wire(ip + (ipv6 ? 8 : 12), ipv6).words,
               .kind = outer.kind & tag::kIpv6};
  if (flow.destination != outer.destination) return std::nullopt;
  const auto [protocol, offset, is_fragment] =
      ipv6 ? behind_quoted_ipv6(ip, end - start)
           : QuotedTransport{ip[9], (ip[0] & size_t{0xf}) * 4, (load_be16(ip + 6) & 0x1fff) != 0};
  const bool has_ports = protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP;
  if (has_ports && !is_fragment && start + offset + 4 <= end) {
    flow.ports = std::rotl(load_be32(ip + offset), 16);
    flow.kind |= protocol;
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
