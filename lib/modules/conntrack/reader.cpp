#include "weir/modules/conntrack/reader.h"

#include "weir/packet/first_fragment.h"
#include "weir/packet/icmp_quote.h"

namespace weir::conntrack {
namespace {

constexpr uint32_t kIcmpHeaderSize = 8;

bool is_icmp_in(const Tuple& tuple) {
  return tuple.protocol() == (tuple.is_ipv6() ? uint32_t{IPPROTO_ICMPV6} : uint32_t{IPPROTO_ICMP});
}

// Multicast listeners and neighbour discovery.
bool is_link_type(uint32_t type) { return (type >= 130 && type <= 137) || type == 143; }

bool read_query(const uint8_t* icmp, Tuple& tuple) {
  const uint32_t type = icmp[0];
  const bool timestamp = !tuple.is_ipv6() && (type == 13 || type == 14);
  const bool asks = timestamp ? type == 13 : type == (tuple.is_ipv6() ? 128 : 8);
  if (!timestamp && !asks && type != (tuple.is_ipv6() ? 129 : 0)) return false;
  tuple.kind |= (asks ? Tuple::kQuery : Tuple::kAnswer) | (timestamp ? Tuple::kTimestamp : 0);
  tuple.set_port(asks ? kSource : kDestination, load_be16(icmp + 4));
  return true;
}

Shape read_error(const HeaderEditor& headers, Reading& reading) {
  const std::optional<IcmpQuote> quote = read_icmp_quote(headers);
  if (!quote || !quote->has_transport()) return Shape::Invalid;
  const uint8_t* const transport = headers.transport() + quote->transport;
  Tuple quoted =
      conntrack::make_tuple(headers.is_ipv6(), quote->protocol, quote->source, 0, quote->destination, 0);
  if (is_icmp_in(quoted)) {
    if (!read_query(transport, quoted)) return Shape::Invalid;
  } else if (quoted.has_port(kSource)) {
    quoted.ports = load_be32(transport);
  }
  reading.tuple = quoted.inverse();
  reading.quote = {quote->transport, quote->end};
  return Shape::Error;
}

Shape read_icmp(Burst& burst, unsigned packet, Reading& reading) {
  const HeaderEditor headers(burst, packet);
  const uint8_t* const icmp = headers.transport();
  if (headers.is_ipv6() && is_link_type(icmp[0])) return Shape::Untracked;
  if (headers.transport_size() < kIcmpHeaderSize) return Shape::Invalid;
  if (is_icmp_error(headers)) return read_error(headers, reading);
  return read_query(icmp, reading.tuple) ? Shape::Plain : Shape::Invalid;
}

Shape read_later_fragment(const FirstFragment* first, Tuple& tuple) {
  if (first == nullptr) return Shape::Invalid;
  tuple.kind = first->tags & (tag::kProtocol | tag::kIpv6);
  if (first->has(tag::kPorts)) tuple.ports = first->ports();
  if (!first->has(tag::kIcmp)) return Shape::LaterFragment;
  if (tuple.is_ipv6() && is_link_type(first->start[0])) return Shape::Untracked;
  return read_query(first->start, tuple) ? Shape::LaterFragment : Shape::Invalid;
}

void read_addresses(const Burst& burst, unsigned packet, Tuple& tuple) {
  const auto word = [&](unsigned which) -> uint64_t { return burst.key.word[which][packet]; };
  tuple = {.addresses = {word(kWordSrc0) << 32 | word(kWordDst0)},
           .kind = static_cast<uint32_t>(word(kWordTag)) & (tag::kProtocol | tag::kIpv6)};
  for (unsigned part = 1; tuple.is_ipv6() && part < 4; ++part)
    tuple.addresses[part] = word(kWordSrc0 + 2 * part) << 32 | word(kWordDst0 + 2 * part);
}

// The window's scale and the SACK blocks.
void read_options(const uint8_t* option, const uint8_t* end, Segment& segment) {
  constexpr uint8_t kEnd = 0, kPadding = 1, kScale = 3, kSack = 5;
  while (end - option >= 2 && option[0] != kEnd) {
    const unsigned size = option[0] == kPadding ? 1 : option[1];
    if ((size < 2 && option[0] != kPadding) || size > end - option) return;
    if (option[0] == kScale && size == 3) segment.scale = std::min<uint32_t>(option[2], kLargestScale);
    for (unsigned edge = 6; option[0] == kSack && edge + 4 <= size; edge += 8) {
      if (is_after(load_be32(option + edge), segment.highest_acked))
        segment.highest_acked = load_be32(option + edge);
    }
    option += size;
  }
}

void read_segment(const HeaderEditor& headers, Segment& segment) {
  constexpr uint32_t kOnlyTimestamps = 0x0101080a;
  const uint8_t* const tcp = headers.transport();
  const uint32_t header = (tcp[12] >> 4) * 4;
  segment.flags = tcp[13] & (Segment::kFin | Segment::kSyn | Segment::kRst | Segment::kAck);
  segment.sequence = load_be32(tcp + 4);
  segment.acknowledged = segment.highest_acked = load_be32(tcp + 8);
  segment.window = load_be16(tcp + 14);
  segment.scale = kNoScale;
  // A first fragment does not tell how much follows.
  const uint32_t size = headers.has(tag::kFragment) ? UINT16_MAX : headers.ip_size();
  segment.length = size - (tcp + header - headers.network()) + (tcp[13] & 1) + (tcp[13] >> 1 & 1);
  if (header == 20 || header > headers.transport_size()) return;
  if (header != 32 || load_be32(tcp + 20) != kOnlyTimestamps) read_options(tcp + 20, tcp + header, segment);
}

[[gnu::always_inline]] inline Shape read_shape(Burst& burst, unsigned packet, Reading& reading) {
  const uint32_t tags = burst.key.word[kWordTag][packet];
  if ((tags & tag::kIp) == 0) return Shape::Untracked;
  read_addresses(burst, packet, reading.tuple);
  if (is_later_fragment(tags)) [[unlikely]]
    return read_later_fragment(first_fragment_of(burst, packet), reading.tuple);
  if ((tags & tag::kIcmp) != 0) return read_icmp(burst, packet, reading);
  if ((tags & tag::kPorts) != 0) reading.tuple.ports = burst.key.word[kWordPorts][packet];
  if ((tags & tag::kTcp) == 0) return Shape::Plain;
  read_segment(HeaderEditor(burst, packet), reading.segment);
  return reading.segment.is_sound() ? Shape::Plain : Shape::Invalid;
}

}  // namespace

void read_packet(Burst& burst, unsigned packet, Reading& reading) noexcept {
  reading.segment = {};
  reading.shape = read_shape(burst, packet, reading);
}

bool is_damaged_error(Burst& burst, unsigned packet) noexcept {
  const HeaderEditor headers(burst, packet);
  if (headers.readable_size() != headers.ip_size()) return false;
  const uint8_t* const icmp = headers.transport();
  const uint32_t size = headers.transport_size();
  if (headers.is_ipv6())
    return !pseudo_header(headers.network(), IPPROTO_ICMPV6, size).add(icmp, size).is_valid();
  const uint8_t* const quoted = icmp + IcmpQuote::kNetwork;
  return !Checksum().add(icmp, size).is_valid() || !Checksum().add(quoted, (quoted[0] & 0xfU) * 4).is_valid();
}

}  // namespace weir::conntrack
