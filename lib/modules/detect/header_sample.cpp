#include "weir/modules/detect/header_sample.h"

#include <netinet/in.h>

#include "weir/base/keyed_hash.h"
#include "weir/modules/sampling/sample_stream.h"
#include "weir/packet/ipv6_extensions.h"

namespace weir::detect {
namespace {

Kind kind_of(const StreamSample& sample) {
  const uint32_t protocol = sample.key[kWordTag] & tag::kProtocol;
  const uint32_t icmp = sample.has(tag::kIpv6) ? int{IPPROTO_ICMPV6} : int{IPPROTO_ICMP};
  const bool is_later = sample.has(tag::kFragment) && !sample.has(tag::kFirstFragment);
  if (sample.malformed != Malformed::No) return Kind::Malformed;
  if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP && protocol != icmp) {
    // The sample ended among the extension headers.
    return sample.has(tag::kIpv6) && protocol == 0 && !is_later ? Kind::Malformed : Kind::OtherProtocol;
  }
  if (is_later) return Kind::LaterFragment;
  if (sample.has(tag::kIcmp)) return Kind::Icmp;
  if (!sample.has(tag::kPorts)) return Kind::Malformed;
  if (protocol == IPPROTO_UDP) return Kind::Udp;
  const uint32_t flags = sample.key[kWordTransport];
  if ((flags & kSynMask) == kSynFlags) return Kind::Syn;
  return (flags & kSegmentMask) == kSegmentFlags ? Kind::Segment : Kind::OtherTcp;
}

// The key lacks these.
void read_transport(const StreamSample& sample, HeaderSample& into) {
  constexpr size_t kTcpHeaderSize = 20;
  constexpr size_t kUdpHeaderSize = 8;
  const std::span<const uint8_t> ip = sample.frame.subspan(sample.network);
  const size_t start =
      sample.has(tag::kIpv6) ? walk_extensions(ip.data(), ip.size()).size : (ip[0] & 0xf) * 4;
  if (into.header.kind == Kind::Udp) {
    const size_t end = std::min<size_t>(ip.size(), into.header.values[kLength]);
    for (size_t i = 0; i < into.payload.size() && start + kUdpHeaderSize + i < end; ++i)
      into.payload[i] = ip[start + kUdpHeaderSize + i];
    return;
  }
  if (start + kTcpHeaderSize > ip.size()) return;
  into.sequence = load_be32(&ip[start + 4]);
  into.acknowledged = load_be32(&ip[start + 8]);
  into.header.has_payload = into.header.values[kLength] > start + (ip[start + 12] >> 4) * 4;
}

}  // namespace

unsigned features_of(Kind kind) {
  constexpr unsigned kOfIp = 1U << kTos | 1U << kTtl | 1U << kLength;
  constexpr unsigned kOfPorts = 1U << kSrcPort | 1U << kDstPort;
  switch (kind) {
    case Kind::Udp:
      return kOfIp | 1U << kDontFragment | 1U << kFirstFragment | kOfPorts;
    case Kind::Icmp:
      return kOfIp | 1U << kDontFragment | 1U << kFirstFragment | 1U << kIcmpType;
    case Kind::LaterFragment:
    case Kind::OtherProtocol:
      return kOfIp | 1U << kProtocol;
    default:
      return kOfIp | 1U << kDontFragment | kOfPorts | 1U << kTcpFlags;
  }
}

std::optional<Address> destination_of(const StreamSample& sample) {
  if (!sample.has(tag::kIp)) return std::nullopt;
  const Address address = sample.destination();
  if (!sample.has(tag::kIpv6)) return from_ipv4(static_cast<uint32_t>(address));
  // No host has an address in ::/48, and those would pass for IPv4's.
  return address >> 80 != 0 ? std::optional(address) : std::nullopt;
}

HeaderSample read_sample(const StreamSample& sample) {
  // Fixed, so that a replay repeats itself. Flows that are made to collide only look like one.
  static constexpr KeyedHash kFlowHash({0x243f6a8885a308d3, 0x13198a2e03707344, 0xa4093822299f31d0,
                                        0x082efa98ec4e6c89, 0x452821e638d01377, 0xbe5466cf34e90c6c,
                                        0xc0ac29b7c97c50dd, 0x3f84d5b5b5470917});
  const KeyMask& key = sample.key;
  HeaderSample out{.destination = destination_of(sample).value_or(0),
                   .header = {.kind = kind_of(sample)},
                   .dropped = sample.verdict == Verdict::Drop,
                   .wire_length = sample.wire_length,
                   .weight = static_cast<float>(sample.weight)};
  const auto put = [&](Feature feature, uint32_t value) {
    out.header.values[feature] = static_cast<uint16_t>(value);
  };
  put(kProtocol, key[kWordTag] & tag::kProtocol);
  put(kTos, key[kWordIp] >> 8 & 0xff);
  put(kTtl, key[kWordIp] & 0xff);
  put(kFirstFragment, sample.has(tag::kFirstFragment) ? 1 : 0);
  put(kDontFragment, (key[kWordIpMore] & ip_more::kDontFragment) != 0 ? 1 : 0);
  put(kSrcPort, key[kWordPorts] >> 16);
  put(kDstPort, key[kWordPorts] & 0xffff);
  put(kTcpFlags, sample.has(tag::kTcp) ? key[kWordTransport] : 0);
  put(kIcmpType, sample.has(tag::kIcmp) ? key[kWordTransport] >> 8 : 0);
  put(kLength, key[kWordIp] >> 16);
  if (sample.has(tag::kTcp) || out.header.kind == Kind::Udp) read_transport(sample, out);

  const FieldValue source = sample.source();
  out.flow = kFlowHash(static_cast<uint64_t>(source), static_cast<uint64_t>(source >> 64),
                       static_cast<uint64_t>(out.destination), static_cast<uint64_t>(out.destination >> 64),
                       uint64_t{key[kWordPorts]} << 8 | out.header.values[kProtocol]);
  return out;
}

}  // namespace weir::detect
