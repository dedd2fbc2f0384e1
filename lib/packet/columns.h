// Reads whole columns of a burst. Entries behind its end are stale, and get their bits in a mask too.
#pragma once

#include <smmintrin.h>

#include "weir/packet/key.h"

namespace weir {

template <class Byte>
  requires(sizeof(Byte) == 1)
PacketMask packets_with(const Byte (&column)[kMaxBurst], Byte wanted) noexcept {
  const __m128i pattern = _mm_set1_epi8(static_cast<char>(wanted));
  PacketMask found = 0;
#pragma GCC unroll 4
  for (unsigned at = 0; at < kMaxBurst; at += 16) {
    const __m128i part = _mm_loadu_si128(reinterpret_cast<const __m128i*>(column + at));
    found |= static_cast<PacketMask>(_mm_movemask_epi8(_mm_cmpeq_epi8(part, pattern))) << at;
  }
  return found;
}

inline PacketMask packets_with(const uint32_t (&column)[kMaxBurst], uint32_t wanted) noexcept {
  const __m128i pattern = _mm_set1_epi32(static_cast<int>(wanted));
  const auto same = [&](unsigned at) {
    return _mm_cmpeq_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(column + at)), pattern);
  };
  PacketMask found = 0;
#pragma GCC unroll 4
  for (unsigned at = 0; at < kMaxBurst; at += 16) {
    const __m128i bytes = _mm_packs_epi16(_mm_packs_epi32(same(at), same(at + 4)),
                                          _mm_packs_epi32(same(at + 8), same(at + 12)));
    found |= static_cast<PacketMask>(_mm_movemask_epi8(bytes)) << at;
  }
  return found;
}

// Of its first `size` entries.
inline uint64_t sum_of(const uint32_t* column, unsigned size) noexcept {
  if (size == kMaxBurst) {
    __m128i sums = _mm_setzero_si128();
    __m128i all_bits = _mm_setzero_si128();
#pragma GCC unroll 16
    for (unsigned at = 0; at < kMaxBurst; at += 4) {
      const __m128i part = _mm_loadu_si128(reinterpret_cast<const __m128i*>(column + at));
      sums = _mm_add_epi32(sums, part);
      all_bits |= part;
    }
    sums = _mm_add_epi32(sums, _mm_srli_si128(sums, 8));
    sums = _mm_add_epi32(sums, _mm_srli_si128(sums, 4));
    // Only a capture can claim lengths whose sum needs more than 32 bits.
    if (_mm_testz_si128(all_bits, _mm_set1_epi32(~static_cast<int>(UINT32_MAX / kMaxBurst))) != 0) [[likely]]
      return static_cast<uint32_t>(_mm_cvtsi128_si32(sums));
  }
  uint64_t sum = 0;
  for (unsigned i = 0; i < size; ++i) sum += column[i];
  return sum;
}

}  // namespace weir
