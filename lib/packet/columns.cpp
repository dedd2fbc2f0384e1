#include "weir/packet/columns.h"

#include "weir/packet/lanes.h"

namespace weir {
namespace {

__m128i four_entries(const uint32_t* from) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)); }

[[gnu::always_inline]] inline uint32_t sum_of_lanes(__m128i sums) {
  sums = _mm_add_epi32(sums, _mm_srli_si128(sums, 8));
  return static_cast<uint32_t>(_mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_srli_si128(sums, 4))));
}

enum class Comparison : bool { Equal, Above };

template <Comparison Kind>
WEIR_AVX2 PacketMask compare_with_avx2(const uint32_t* column, uint32_t number) {
  const __m256i other = lanes::spread(number);
  PacketMask found = 0;
#pragma GCC unroll 2
  for (size_t from = 0; from < kMaxBurst; from += 32) {
    __m256i holds[4];
#pragma GCC unroll 4
    for (size_t group = 0; group < 4; ++group) {
      const __m256i eight = lanes::load8(column + from + group * lanes::kLanes);
      holds[group] =
          Kind == Comparison::Equal ? _mm256_cmpeq_epi32(eight, other) : _mm256_cmpgt_epi32(eight, other);
    }
    // Packing works within each half of a vector, so the fours must be put back in order.
    const __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(holds[0], holds[1]), _mm256_packs_epi32(holds[2], holds[3]));
    const __m256i ordered = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    found |= PacketMask{static_cast<uint32_t>(_mm256_movemask_epi8(ordered))} << from;
  }
  return found;
}

WEIR_AVX2 uint32_t sum_with_avx2(const uint32_t* column, PacketMask packets) {
  __m256i sums = _mm256_setzero_si256();
#pragma GCC unroll 2
  for (size_t from = 0; from < kMaxBurst; from += 32) {
    // Each lane has the bit of its packet in the last group on top.
    __m256i bits =
        _mm256_sllv_epi32(lanes::spread(packets >> from), _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0));
#pragma GCC unroll 4
    for (size_t group = 4; group-- > 0; bits = _mm256_slli_epi32(bits, lanes::kLanes))
      sums = _mm256_add_epi32(
          sums, lanes::load8(column + from + group * lanes::kLanes) & _mm256_srai_epi32(bits, 31));
  }
  return sum_of_lanes(_mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1)));
}

}  // namespace

PacketMask packets_with(const uint32_t (&column)[kMaxBurst], uint32_t wanted) noexcept {
  if (has_avx2()) [[likely]]
    return compare_with_avx2<Comparison::Equal>(column, wanted);
  const __m128i pattern = _mm_set1_epi32(static_cast<int>(wanted));
  return packets_by_sign([&](unsigned at) { return _mm_cmpeq_epi32(four_entries(column + at), pattern); });
}

PacketMask packets_above(const uint32_t (&column)[kMaxBurst], uint32_t limit) noexcept {
  if (has_avx2()) [[likely]]
    return compare_with_avx2<Comparison::Above>(column, limit);
  const __m128i most = _mm_set1_epi32(static_cast<int>(limit));
  return packets_by_sign([&](unsigned at) { return _mm_cmpgt_epi32(four_entries(column + at), most); });
}

uint32_t sum_of_entries(const uint32_t* column, PacketMask packets) noexcept {
  if (has_avx2()) [[likely]]
    return sum_with_avx2(column, packets);
  __m128i sums = _mm_setzero_si128();
  for_each_four(packets, [&](unsigned at, __m128i chosen) {
    sums = _mm_add_epi32(sums, four_entries(column + at) & chosen);
  });
  return sum_of_lanes(sums);
}

uint64_t sum_of(const uint32_t* column, unsigned size) noexcept {
  if (size == kMaxBurst) {
    __m128i sums = _mm_setzero_si128();
    __m128i all_bits = _mm_setzero_si128();
#pragma GCC unroll 16
    for (unsigned at = 0; at < kMaxBurst; at += 4) {
      sums = _mm_add_epi32(sums, four_entries(column + at));
      all_bits |= four_entries(column + at);
    }
    // Only a capture can claim lengths whose sum needs more than 32 bits.
    if (_mm_testz_si128(all_bits, _mm_set1_epi32(~static_cast<int>(UINT32_MAX / kMaxBurst))) != 0) [[likely]]
      return sum_of_lanes(sums);
  }
  uint64_t sum = 0;
  for (unsigned i = 0; i < size; ++i) sum += column[i];
  return sum;
}

}  // namespace weir
