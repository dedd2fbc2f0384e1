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
WEIR_AVX2_INLINE unsigned top_bits(__m256i value) { return _mm256_movemask_ps(_mm256_castsi256_ps(value)); }
WEIR_AVX2_INLINE __m256i equals(__m256i value, uint32_t wanted) {
  return _mm256_cmpeq_epi32(value, spread(wanted));
}

}  // namespace weir::lanes
