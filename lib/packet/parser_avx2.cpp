#include "weir/packet/parser_avx2.h"

#include <netinet/in.h>

#include "weir/packet/ether.h"
#include "weir/packet/field_bits.h"
#include "weir/packet/ipv6_extensions.h"
#include "weir/packet/lanes.h"
#include "weir/packet/match.h"

namespace weir {
namespace {

using namespace lanes;

// Where the headers lie in a frame with no VLAN tag, or with one.
template <bool Tagged, bool Ipv6>
struct Plain {
  static constexpr bool kTagged = Tagged;
  static constexpr uint32_t kTypeAt = Tagged ? 16 : 12;
  static constexpr uint32_t kNetworkAt = kTypeAt + 2;
  static constexpr uint32_t kTransportAt = kNetworkAt + (Ipv6 ? kIpv6HeaderSize : 20);
  static constexpr uint32_t kFlagsEnd = kTransportAt + 14;  // of TCP
  static constexpr uint32_t kTag = tag::kIp | tag::kPorts | (Ipv6 ? tag::kIpv6 : 0);
  static constexpr uint32_t kLink =
      link::kHasType | (Ipv6 ? ether::kIpv6 : ether::kIpv4) | (Tagged ? link::kVlan : 0);
};

constexpr WordSet kMacWords = 1U << kWordDstMac | 1U << kWordSrcMac | 1U << kWordMacTails;
constexpr WordSet kMinorWords = 1U << kWordIp | 1U << kWordTransport | 1U << kWordLink | 1U << kWordInPort;
constexpr WordSet kFlowWords = 1U << kWordTag | 1U << kWordSrc0 | 1U << kWordDst0 | 1U << kWordPorts;
constexpr WordSet kWordsFilled = kFlowWords | kMinorWords | kMacWords | 1U << kWordIpMore | 1U << kWordLength;
constexpr WordSet kOtherWordsFilled = 0xffU << kWordSrc0 | 1U << kWordVlans;  // where the frame has them

constexpr bool fills_field(const FieldInfo& info) {
  const uint32_t plain_bits = info.presence_word == kWordLink
                                  ? link::kHasType | link::kVlan
                                  : tag::kIp | tag::kIpv6 | tag::kPorts | tag::kTcp;
  const bool is_there = info.has(trait::kInFrame) && (info.presence_bits & ~plain_bits) == 0;
  return !is_there || std::ranges::all_of(Term{.field = info.id}.slices(), [](const KeySlice& slice) {
    return ((kWordsFilled | kOtherWordsFilled) >> slice.word & 1) != 0;
  });
}
static_assert(all_fields(fills_field), "these must fill the words of each field that such packets have");

WEIR_AVX2_INLINE FourColumns in_host_order(const FourColumns& columns) {
  const __m256i swap =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12));
  return {{_mm256_shuffle_epi8(columns.word[0], swap), _mm256_shuffle_epi8(columns.word[1], swap),
           _mm256_shuffle_epi8(columns.word[2], swap), _mm256_shuffle_epi8(columns.word[3], swap)}};
}

// The addresses, the ports, and the word that ends in TCP's header length and flags.
template <class Shape>
WEIR_AVX2_INLINE __m256i load_flow_rows(const uint8_t* const* frames, unsigned row) {
  return _mm256_blend_epi32(load_rows(frames, row, Shape::kNetworkAt + 12),
                            load_rows(frames, row, Shape::kFlagsEnd - 16), 0x88);
}

template <class Shape>
WEIR_AVX2_INLINE void store_plain_offsets(HeaderOffsets* offsets, __m256i payload) {
  static_assert(sizeof(HeaderOffsets) == 8);
  const __m256i fixed = constant<(Shape::kTransportAt << 16 | Shape::kNetworkAt)>();
  const __m256i crossed = _mm256_permute4x64_epi64(payload, 0xd8);  // unpacking works within each half
  store8(offsets, _mm256_unpacklo_epi32(fixed, crossed));
  store8(offsets + 4, _mm256_unpackhi_epi32(fixed, crossed));
}

WEIR_AVX2_INLINE void store_macs(Burst& burst, unsigned at) {
  const FourColumns link = in_host_order(columns_at(burst.data + at, 0));
  store8(burst.key.word[kWordDstMac] + at, link.word[0]);
  store8(burst.key.word[kWordSrcMac] + at,
         _mm256_slli_epi32(link.word[1], 16) | _mm256_srli_epi32(link.word[2], 16));
  store8(burst.key.word[kWordMacTails] + at, _mm256_blend_epi16(link.word[1], link.word[2], 0x55));
}

WEIR_AVX2_INLINE bool all_reach(__m256i length, __m256i end) {
  return top_bits(_mm256_cmpgt_epi32(end, length)) == 0;
}

// Three words from the Ethernet type on, and then the VLAN tag if there is one.
template <class Shape>
WEIR_AVX2_INLINE FourColumns network_columns(const uint8_t* const* frames) {
  const FourColumns read = in_host_order(columns_at(frames, 12));
  return Shape::kTagged ? FourColumns{{read.word[1], read.word[2], read.word[3], read.word[0]}} : read;
}

// What eight packets' IP headers say of what follows them, and what lies there.
struct Segments {
  __m256i protocol;
  __m256i size;
  __m256i ports;
  __m256i flags;  // ends in TCP's header length and flags
};

// Does what both families share, and returns the lanes whose link and transport headers are plain.
template <class Shape>
WEIR_AVX2_INLINE __m256i finish_eight(Burst& burst, size_t at, WordSet wanted, const FourColumns& ip,
                                      const Segments& segments) {
  const __m256i is_tcp = _mm256_cmpeq_epi32(segments.protocol, constant<IPPROTO_TCP>());
  const __m256i is_udp = _mm256_cmpeq_epi32(segments.protocol, constant<IPPROTO_UDP>());
  const __m256i header_size =
      _mm256_blendv_epi8(constant<8>(), _mm256_srli_epi32(segments.flags, 10) & constant<0x3c>(), is_tcp);
  const __m256i least_size = (is_tcp & constant<20 ^ 8>()) ^ constant<8>();
  const __m256i too_short =
      _mm256_cmpgt_epi32(least_size, _mm256_min_epi32(header_size, segments.size)) |
      _mm256_cmpgt_epi32(_mm256_add_epi32(segments.size, constant<Shape::kTransportAt>()),
                         load8(burst.length + at));

  auto& words = burst.key.word;
  store8(words[kWordTag] + at,
         segments.protocol | constant<Shape::kTag>() | (is_tcp & constant<tag::kTcp>()));
  store8(words[kWordPorts] + at, segments.ports);
  store_plain_offsets<Shape>(burst.offsets + at,
                             _mm256_add_epi32(header_size, constant<Shape::kTransportAt>()));
  if ((wanted & kMinorWords) != 0) {
    store8(words[kWordTransport] + at, segments.flags & constant<0xfff>());
    store8(words[kWordLink] + at, constant<Shape::kLink>());
    store8(words[kWordInPort] + at, spread(burst.in_port));
  }
  if ((wanted & kMacWords) != 0) store_macs(burst, at);
  const __m256i is_plain = _mm256_andnot_si256(too_short, is_tcp | is_udp);
  if (!Shape::kTagged) return is_plain;
  store8(words[kWordVlans] + at, _mm256_slli_epi32(ip.word[3], 16));
  return is_plain & _mm256_cmpeq_epi32(_mm256_srli_epi32(ip.word[3], 16), constant<ether::kTagTypes[0]>());
}

template <bool Tagged>
WEIR_AVX2_INLINE unsigned parse_eight_ipv4(Burst& burst, size_t at, WordSet wanted) {
  using Shape = Plain<Tagged, false>;
  if (!all_reach(load8(burst.length + at), constant<Shape::kFlagsEnd>())) return 0;
  const uint8_t* const* const frames = burst.data + at;
  const FourColumns ip = network_columns<Shape>(frames);
  const __m256i is_ipv4 =
      _mm256_cmpeq_epi32(_mm256_srli_epi32(ip.word[0], 8), constant<(ether::kIpv4 << 8 | 0x45)>());
  if (top_bits(is_ipv4) == 0) return 0;
  const FourColumns flow =
      in_host_order(transposed(load_flow_rows<Shape>(frames, 0), load_flow_rows<Shape>(frames, 1),
                               load_flow_rows<Shape>(frames, 2), load_flow_rows<Shape>(frames, 3)));
  auto& words = burst.key.word;
  store8(words[kWordSrc0] + at, flow.word[0]);
  store8(words[kWordDst0] + at, flow.word[1]);
  if ((wanted & kMinorWords) != 0) {
    const __m256i tos_and_ttl =
        _mm256_slli_epi32(ip.word[0], 8) | (_mm256_srli_epi32(ip.word[2], 8) & constant<0xff>());
    store8(words[kWordIp] + at, _mm256_blend_epi16(ip.word[1], tos_and_ttl, 0x55));
  }
  if ((wanted & 1U << kWordIpMore) != 0)
    store8(words[kWordIpMore] + at, _mm256_srli_epi32(ip.word[2], 10) & constant<ip_more::kDontFragment>());
  // The bits of a fragment make it no known protocol.
  const Segments segments{ip.word[2] & constant<0x3fff00ff>(),
                          _mm256_sub_epi32(_mm256_srli_epi32(ip.word[1], 16), constant<20>()), flow.word[2],
                          flow.word[3]};
  return top_bits(is_ipv4 & finish_eight<Shape>(burst, at, wanted, ip, segments));
}

template <bool Tagged>
WEIR_AVX2_INLINE unsigned parse_eight_ipv6(Burst& burst, size_t at, WordSet wanted) {
  using Shape = Plain<Tagged, true>;
  const __m256i length = load8(burst.length + at);
  if (!all_reach(length, constant<Shape::kTransportAt + 8>())) return 0;
  const uint8_t* const* const frames = burst.data + at;
  const FourColumns ip = network_columns<Shape>(frames);
  const __m256i is_ipv6 =
      _mm256_cmpeq_epi32(_mm256_srli_epi32(ip.word[0], 12), constant<(ether::kIpv6 << 4 | 6)>());
  auto& words = burst.key.word;
  for (const auto& [first, offset] : {std::pair(kWordSrc0, 8U), std::pair(kWordDst0, 24U)}) {
    const FourColumns address = in_host_order(columns_at(frames, Shape::kNetworkAt + offset));
    for (unsigned part = 0; part < 4; ++part) store8(words[first + 2 * part] + at, address.word[part]);
  }
  // Where a frame is too short for TCP's flags, zeros leave the segments to the other parser.
  const Segments segments{_mm256_srli_epi32(ip.word[2], 24), ip.word[1] & constant<0xffff>(),
                          in_host_order(columns_at(frames, Shape::kTransportAt - 8)).word[2],
                          all_reach(length, constant<Shape::kFlagsEnd>())
                              ? in_host_order(columns_at(frames, Shape::kFlagsEnd - 16)).word[3]
                              : _mm256_setzero_si256()};
  if ((wanted & kMinorWords) != 0) {
    const __m256i size = _mm256_min_epi32(_mm256_add_epi32(segments.size, constant<kIpv6HeaderSize>()),
                                          constant<UINT16_MAX>());
    store8(words[kWordIp] + at, _mm256_slli_epi32(size, 16) |
                                    (_mm256_slli_epi32(ip.word[0], 4) & constant<0xff00>()) |
                                    (_mm256_srli_epi32(ip.word[2], 16) & constant<0xff>()));
  }
  if ((wanted & 1U << kWordIpMore) != 0) {
    const __m256i label = _mm256_slli_epi32(ip.word[0], 16) | _mm256_srli_epi32(ip.word[1], 16);
    store8(words[kWordIpMore] + at, label & constant<ip_more::kLabel>());
  }
  return top_bits(is_ipv6 & finish_eight<Shape>(burst, at, wanted, ip, segments));
}

// Each group of eight is taken for the kind of its first frame.
WEIR_AVX2 PacketMask parse_other_groups(Burst& burst, PacketMask packets, WordSet wanted) {
  PacketMask parsed = 0;
  for (size_t at = 0; packets != 0; at += kLanes, packets >>= kLanes) {
    if ((packets & 0xff) != 0xff || burst.length[at] < Plain<true, false>::kNetworkAt) continue;
    const uint32_t outer = load_be16(burst.data[at] + Plain<false, false>::kTypeAt);
    const uint32_t inner = load_be16(burst.data[at] + Plain<true, false>::kTypeAt);
    const unsigned lanes = outer == ether::kIpv6          ? parse_eight_ipv6<false>(burst, at, wanted)
                           : outer != ether::kTagTypes[0] ? 0
                           : inner == ether::kIpv6        ? parse_eight_ipv6<true>(burst, at, wanted)
                                                          : parse_eight_ipv4<true>(burst, at, wanted);
    parsed |= PacketMask{lanes} << at;
  }
  return parsed;
}

template <bool FlowOnly>
WEIR_AVX2 PacketMask parse_full_groups(Burst& burst, PacketMask packets, WordSet wanted) {
  PacketMask parsed = 0;
  for (size_t at = 0; packets != 0; at += kLanes, packets >>= kLanes) {
    if ((packets & 0xff) == 0xff) [[likely]]
      parsed |= PacketMask{parse_eight_ipv4<false>(burst, at, FlowOnly ? 0 : wanted)} << at;
  }
  return parsed;
}

}  // namespace

PacketMask parse_plain_avx2(Burst& burst, PacketMask packets, WordSet wanted) noexcept {
  const PacketMask parsed = (wanted & kWordsFilled & ~kFlowWords & ~(1U << kWordLength)) == 0
                                ? parse_full_groups<true>(burst, packets, wanted)
                                : parse_full_groups<false>(burst, packets, wanted);
  return parsed == packets ? parsed : parsed | parse_other_groups(burst, packets & ~parsed, wanted);
}

}  // namespace weir
