#include "weir/packet/parser_avx2.h"

#include <netinet/in.h>

#include "weir/packet/ether.h"
#include "weir/packet/field_bits.h"
#include "weir/packet/lanes.h"
#include "weir/packet/match.h"

namespace weir {
namespace {

using namespace lanes;

constexpr uint32_t kPlainTransportAt = 34;
constexpr uint32_t kPlainBytesRead = 48;  // up to TCP's flags

constexpr WordSet kMacWords = 1U << kWordDstMac | 1U << kWordSrcMac | 1U << kWordMacTails;
constexpr WordSet kMinorWords = 1U << kWordIp | 1U << kWordTransport | 1U << kWordLink | 1U << kWordInPort;
constexpr WordSet kFlowWords = 1U << kWordTag | 1U << kWordSrc0 | 1U << kWordDst0 | 1U << kWordPorts;
constexpr WordSet kWordsFilled = kFlowWords | kMinorWords | kMacWords | 1U << kWordIpMore | 1U << kWordLength;

constexpr bool fills_field(const FieldInfo& info) {
  const uint32_t plain_bits =
      info.presence_word == kWordLink ? link::kHasType : tag::kIp | tag::kPorts | tag::kTcp;
  const bool is_there = info.has(trait::kInFrame) && (info.presence_bits & ~plain_bits) == 0;
  return !is_there || std::ranges::all_of(Term{.field = info.id}.slices(), [](const KeySlice& slice) {
    return (kWordsFilled >> slice.word & 1) != 0;
  });
}
static_assert(all_fields(fills_field),
              "parse_eight must fill the words of each field that such packets have");

WEIR_AVX2_INLINE FourColumns in_host_order(const FourColumns& columns) {
  const __m256i swap =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12));
  return {{_mm256_shuffle_epi8(columns.word[0], swap), _mm256_shuffle_epi8(columns.word[1], swap),
           _mm256_shuffle_epi8(columns.word[2], swap), _mm256_shuffle_epi8(columns.word[3], swap)}};
}

// The addresses, the ports, and the word that ends in TCP's header length and flags.
WEIR_AVX2_INLINE __m256i load_flow_rows(const uint8_t* const* frames, unsigned row) {
  return _mm256_blend_epi32(load_rows(frames, row, 26), load_rows(frames, row, kPlainBytesRead - 16), 0x88);
}

WEIR_AVX2_INLINE void store_plain_offsets(HeaderOffsets* offsets, __m256i payload) {
  static_assert(sizeof(HeaderOffsets) == 8);
  const __m256i fixed = constant<(kPlainTransportAt << 16 | ether::kHeaderSize)>();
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

WEIR_AVX2_INLINE unsigned parse_eight(Burst& burst, size_t at, WordSet wanted) {
  const __m256i length = load8(burst.length + at);
  if (top_bits(_mm256_cmpgt_epi32(length, constant<kPlainBytesRead - 1>())) != 0xff) return 0;
  const uint8_t* const* const frames = burst.data + at;
  const FourColumns ip = in_host_order(columns_at(frames, 12));
  const __m256i is_ipv4 =
      _mm256_cmpeq_epi32(_mm256_srli_epi32(ip.word[0], 8), constant<(ether::kIpv4 << 8 | 0x45)>());
  if (top_bits(is_ipv4) == 0) return 0;
  const FourColumns flow = in_host_order(transposed(load_flow_rows(frames, 0), load_flow_rows(frames, 1),
                                                    load_flow_rows(frames, 2), load_flow_rows(frames, 3)));

  const __m256i fragment_and_protocol = ip.word[2] & constant<0x3fff00ff>();
  const __m256i is_tcp = _mm256_cmpeq_epi32(fragment_and_protocol, constant<IPPROTO_TCP>());
  const __m256i is_udp = _mm256_cmpeq_epi32(fragment_and_protocol, constant<IPPROTO_UDP>());
  const __m256i header_size =
      _mm256_blendv_epi8(constant<8>(), _mm256_srli_epi32(flow.word[3], 10) & constant<0x3c>(), is_tcp);
  const __m256i least_size = (is_tcp & constant<20 ^ 8>()) ^ constant<8>();
  const __m256i segment_size = _mm256_sub_epi32(_mm256_srli_epi32(ip.word[1], 16), constant<20>());
  const __m256i too_short =
      _mm256_cmpgt_epi32(least_size, _mm256_min_epi32(header_size, segment_size)) |
      _mm256_cmpgt_epi32(_mm256_add_epi32(segment_size, constant<kPlainTransportAt>()), length);

  auto& words = burst.key.word;
  store8(words[kWordTag] + at,
         fragment_and_protocol | constant<tag::kIp | tag::kPorts>() | (is_tcp & constant<tag::kTcp>()));
  store8(words[kWordSrc0] + at, flow.word[0]);
  store8(words[kWordDst0] + at, flow.word[1]);
  store8(words[kWordPorts] + at, flow.word[2]);
  store_plain_offsets(burst.offsets + at, _mm256_add_epi32(header_size, constant<kPlainTransportAt>()));
  if ((wanted & kMinorWords) != 0) {
    const __m256i tos_and_ttl =
        _mm256_slli_epi32(ip.word[0], 8) | (_mm256_srli_epi32(ip.word[2], 8) & constant<0xff>());
    store8(words[kWordIp] + at, _mm256_blend_epi16(ip.word[1], tos_and_ttl, 0x55));
    store8(words[kWordTransport] + at, flow.word[3] & constant<0xfff>());
    store8(words[kWordLink] + at, constant<link::kHasType | ether::kIpv4>());
    store8(words[kWordInPort] + at, spread(burst.in_port));
  }
  if ((wanted & 1U << kWordIpMore) != 0)
    store8(words[kWordIpMore] + at, _mm256_srli_epi32(ip.word[2], 10) & constant<ip_more::kDontFragment>());
  if ((wanted & kMacWords) != 0) store_macs(burst, at);
  return top_bits(_mm256_andnot_si256(too_short, is_ipv4 & (is_tcp | is_udp)));
}

template <bool FlowOnly>
WEIR_AVX2 PacketMask parse_full_groups(Burst& burst, PacketMask packets, WordSet wanted) {
  PacketMask parsed = 0;
  for (size_t at = 0; packets != 0; at += kLanes, packets >>= kLanes) {
    if ((packets & 0xff) == 0xff) [[likely]]
      parsed |= PacketMask{parse_eight(burst, at, FlowOnly ? 0 : wanted)} << at;
  }
  return parsed;
}

}  // namespace

PacketMask parse_plain_avx2(Burst& burst, PacketMask packets, WordSet wanted) noexcept {
  return (wanted & kWordsFilled & ~kFlowWords & ~(1U << kWordLength)) == 0
             ? parse_full_groups<true>(burst, packets, wanted)
             : parse_full_groups<false>(burst, packets, wanted);
}

}  // namespace weir
