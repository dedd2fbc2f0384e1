// Eight words of a key column at once. Only for functions that are marked WEIR_AVX2.
#pragma once

#include <immintrin.h>

#include "weir/base/simd.h"

namespace weir::lanes {

inline constexpr unsigned kLanes = 8;

WEIR_AVX2_INLINE __m256i load8(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
WEIR_AVX2_INLINE void store8(void* to, __m256i value) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), value);
}
WEIR_AVX2_INLINE __m256i spread(uint32_t value) { return _mm256_set1_epi32(static_cast<int>(value)); }
// As spread, but with one load. GCC 12 would build a constant from a general register at each use, even in a
// loop.
template <uint32_t Value>
WEIR_AVX2_INLINE __m256i constant() {
  static constexpr uint32_t kValue = Value;
  __m256i all;
  asm("vpbroadcastd %1, %0" : "=x"(all) : "m"(kValue));
  return all;
}
WEIR_AVX2_INLINE unsigned top_bits(__m256i value) { return _mm256_movemask_ps(_mm256_castsi256_ps(value)); }
WEIR_AVX2_INLINE __m256i equals(__m256i value, uint32_t wanted) {
  return _mm256_cmpeq_epi32(value, spread(wanted));
}

// All ones in the lanes whose bit is set among the low eight.
WEIR_AVX2_INLINE __m256i lanes_of(uint64_t bits) {
  const __m256i lane_bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
  return _mm256_cmpeq_epi32(spread(static_cast<uint32_t>(bits)) & lane_bits, lane_bits);
}

// Four words of each of eight rows.
struct FourColumns {
  __m256i word[4];
};

// Sixteen bytes of one row, beside those of the fourth row after it.
template <class Byte>
WEIR_AVX2_INLINE __m256i load_rows(const Byte* const* rows, unsigned row, unsigned offset) {
  return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(rows[row + 4] + offset),
                             reinterpret_cast<const __m128i*>(rows[row] + offset));
}

WEIR_AVX2_INLINE FourColumns transposed(__m256i a, __m256i b, __m256i c, __m256i d) {
  const __m256i ab_low = _mm256_unpacklo_epi32(a, b);
  const __m256i ab_high = _mm256_unpackhi_epi32(a, b);
  const __m256i cd_low = _mm256_unpacklo_epi32(c, d);
  const __m256i cd_high = _mm256_unpackhi_epi32(c, d);
  return {{_mm256_unpacklo_epi64(ab_low, cd_low), _mm256_unpackhi_epi64(ab_low, cd_low),
           _mm256_unpacklo_epi64(ab_high, cd_high), _mm256_unpackhi_epi64(ab_high, cd_high)}};
}

template <class Byte>
WEIR_AVX2_INLINE FourColumns columns_at(const Byte* const* rows, unsigned offset) {
  return transposed(load_rows(rows, 0, offset), load_rows(rows, 1, offset), load_rows(rows, 2, offset),
                    load_rows(rows, 3, offset));
}

}  // namespace weir::lanes
