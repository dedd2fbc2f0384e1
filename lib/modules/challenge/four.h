// The same word of four packets in a row.
#pragma once

#include <emmintrin.h>

#include <array>

#include "weir/base/bytes.h"

namespace weir::challenge {

using Four = uint32_t __attribute__((vector_size(16)));

inline Four load_four(const uint32_t* words) noexcept { return load_unaligned<Four>(words); }

// From four such words to each packet's four, or back.
inline std::array<Four, 4> transpose(const std::array<Four, 4>& in) noexcept {
  const __m128i low_01 = _mm_unpacklo_epi32(__m128i(in[0]), __m128i(in[1]));
  const __m128i high_01 = _mm_unpackhi_epi32(__m128i(in[0]), __m128i(in[1]));
  const __m128i low_23 = _mm_unpacklo_epi32(__m128i(in[2]), __m128i(in[3]));
  const __m128i high_23 = _mm_unpackhi_epi32(__m128i(in[2]), __m128i(in[3]));
  return {Four(_mm_unpacklo_epi64(low_01, low_23)), Four(_mm_unpackhi_epi64(low_01, low_23)),
          Four(_mm_unpacklo_epi64(high_01, high_23)), Four(_mm_unpackhi_epi64(high_01, high_23))};
}

}  // namespace weir::challenge
