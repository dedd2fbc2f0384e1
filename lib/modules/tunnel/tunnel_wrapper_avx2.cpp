// Wraps a full burst in the usual kind of tunnel. What varies in the outer headers is worked out for eight
// packets at a time, which leaves each packet a few stores.
#include "weir/modules/tunnel/tunnel_wrapper.h"
#include "weir/packet/ether.h"
#include "weir/packet/full_burst.h"
#include "weir/packet/lanes.h"

namespace weir {
namespace {

using namespace lanes;

constexpr unsigned kUdpAt = ether::kHeaderSize + 20;

// Each as it lies in the frame.
struct OuterWords {
  alignas(32) uint32_t ip_start[kMaxBurst];  // up to the length
  uint32_t ip_middle[kMaxBurst];             // from the TTL to the checksum
  uint64_t udp[kMaxBurst];
};

WEIR_AVX2_INLINE __m256i big_endian(__m256i words) {
  return _mm256_shuffle_epi8(words, _mm256_broadcastsi128_si256(
                                        _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12)));
}

WEIR_AVX2_INLINE __m256i carry_round(__m256i sums) {
  return _mm256_add_epi32(sums & spread(0xffff), _mm256_srli_epi32(sums, 16));
}

WEIR_AVX2_INLINE __m256i having(__m256i tags, uint32_t bit) { return equals(tags & spread(bit), bit); }

// In the low byte, and zero without IP. Such a frame may end with its link header, so its first bytes are
// read instead.
WEIR_AVX2_INLINE __m256i inner_tos(const Burst& burst, unsigned at) {
  const __m256i tags = load8(burst.key.word[kWordTag] + at);
  const auto start = [&](unsigned i) {
    const size_t network = (burst.key.word[kWordTag][i] & tag::kIp) != 0 ? burst.offsets[i].network : 0;
    return load_unaligned<int>(burst.data[i] + network);
  };
  const __m256i starts =
      big_endian(_mm256_setr_epi32(start(at), start(at + 1), start(at + 2), start(at + 3), start(at + 4),
                                   start(at + 5), start(at + 6), start(at + 7)));
  return _mm256_blendv_epi8(_mm256_srli_epi32(starts, 16), _mm256_srli_epi32(starts, 20),
                            having(tags, tag::kIpv6)) &
         having(tags, tag::kIp);
}

WEIR_AVX2_INLINE bool none_longer(const Burst& burst, uint32_t longest) {
  __m256i most = spread(longest);
#pragma GCC unroll 8
  for (unsigned at = 0; at < kMaxBurst; at += kLanes)
    most = _mm256_max_epu32(most, load8(burst.key.word[kWordLength] + at));
  return top_bits(equals(most, longest)) == 0xff;
}

template <bool Udp>
WEIR_AVX2_INLINE void write_outer_headers(Burst& burst, const uint8_t* fixed, size_t size,
                                          const OuterWords& words) {
  const __m256i head = load8(fixed);
  const __m256i tail = load8(fixed + size - sizeof tail);
#pragma GCC unroll 4
  for (size_t i = 0; i < kMaxBurst; ++i) {
    uint8_t* const frame = burst.data[i];
    store8(frame, head);
    store8(frame + size - sizeof tail, tail);
    std::memcpy(frame + ether::kHeaderSize, &words.ip_start[i], 4);
    std::memcpy(frame + ether::kHeaderSize + 8, &words.ip_middle[i], 4);
    if (Udp) std::memcpy(frame + kUdpAt, &words.udp[i], 8);
    burst.offsets[i] = {ether::kHeaderSize, HeaderOffsets::kAbsent, HeaderOffsets::kAbsent};
  }
}

}  // namespace

bool TunnelWrapper::wrap_full_burst(Burst& burst, const uint32_t* hashes) const noexcept {
  const uint32_t growth = ether::kHeaderSize + shape_.size;
  alignas(32) uint8_t fixed[64];
  std::memcpy(fixed, macs_.data(), sizeof macs_);
  store_be16(fixed + sizeof macs_, ether::kIpv4);
  std::memcpy(fixed + ether::kHeaderSize, headers_.data(), sizeof fixed - ether::kHeaderSize);
  if (!none_longer(burst, UINT16_MAX - shape_.size) || !all_have_headroom(burst, growth)) return false;

  uint8_t unvaried_checksum[2];
  Checksum(ipv4_sum_).add(kIpv4Start).store(unvaried_checksum);
  const __m256i unvaried_sum = spread(load_be16(unvaried_checksum) ^ 0xffff);
  const __m256i middle = spread(load_be32(&headers_[8]) | 0xffff);
  const __m256i ports = spread(kFirstDynamicPort << 16 | load_be16(&headers_[22]));
  OuterWords words;
  for (unsigned at = 0; at < kMaxBurst; at += kLanes) {
    const __m256i tos = spread(tos_) | (inner_tos(burst, at) & spread(shape_.inherited_tos()));
    const __m256i size = _mm256_add_epi32(load8(burst.key.word[kWordLength] + at), spread(shape_.size));
    const __m256i sum = _mm256_add_epi32(_mm256_add_epi32(tos, size), unvaried_sum);
    store8(words.ip_start + at, big_endian(spread(kIpv4Start) | _mm256_slli_epi32(tos, 16) | size));
    store8(words.ip_middle + at, big_endian(middle ^ carry_round(carry_round(sum))));

    const __m256i first =
        big_endian(ports | _mm256_slli_epi32(_mm256_srli_epi32(load8(hashes + at), 18), 16));
    const __m256i second = big_endian(_mm256_slli_epi32(_mm256_sub_epi32(size, spread(20)), 16));
    auto* const pairs = reinterpret_cast<__m128i*>(words.udp + at);
    _mm256_storeu2_m128i(pairs + 2, pairs, _mm256_unpacklo_epi32(first, second));
    _mm256_storeu2_m128i(pairs + 3, pairs + 1, _mm256_unpackhi_epi32(first, second));
  }
  grow_all_fronts(burst, growth);
  shape_.kind == TunnelKind::Gre ? write_outer_headers<false>(burst, fixed, growth, words)
                                 : write_outer_headers<true>(burst, fixed, growth, words);
  return true;
}

}  // namespace weir
