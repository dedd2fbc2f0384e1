// Works on whole columns of a burst. Entries behind its end are stale, and get their bits in a mask too.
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

// The packets whose lane is negative, where four(at) gives the lanes from packet `at` on.
template <class Four>
[[gnu::always_inline]] inline PacketMask packets_by_sign(Four four) noexcept {
  PacketMask found = 0;
#pragma GCC unroll 4
  for (unsigned at = 0; at < kMaxBurst; at += 16) {
    const __m128i bytes = _mm_packs_epi16(_mm_packs_epi32(four(at), four(at + 4)),
                                          _mm_packs_epi32(four(at + 8), four(at + 12)));
    found |= static_cast<PacketMask>(_mm_movemask_epi8(bytes)) << at;
  }
  return found;
}

PacketMask packets_with(const uint32_t (&column)[kMaxBurst], uint32_t wanted) noexcept;

// `limit` is below 2^31, and so must the entries be.
PacketMask packets_above(const uint32_t (&column)[kMaxBurst], uint32_t limit) noexcept;

template <uint32_t Bit>
PacketMask packets_having(const uint32_t (&column)[kMaxBurst]) noexcept {
  return packets_by_sign([&](unsigned at) {
    return _mm_slli_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(column + at)), __builtin_clz(Bit));
  });
}

// Sets the entries of `packets`. No branch depends on the mask, which in mixed traffic is as good as random.
template <class Byte>
  requires(sizeof(Byte) == 1)
void fill_entries(Byte (&column)[kMaxBurst], PacketMask packets, Byte value) noexcept {
  const __m128i pattern = _mm_set1_epi8(static_cast<char>(value));
  const __m128i mask = _mm_cvtsi64_si128(static_cast<int64_t>(packets));
  const __m128i bits = _mm_set1_epi64x(static_cast<int64_t>(0x8040201008040201));
#pragma GCC unroll 4
  for (unsigned at = 0; at < kMaxBurst; at += 16) {
    const __m128i two_bytes =
        _mm_set_epi64x(0x0101010101010101 * (at / 8 + 1), 0x0101010101010101 * (at / 8));
    const __m128i chosen = _mm_cmpeq_epi8(_mm_shuffle_epi8(mask, two_bytes) & bits, bits);
    auto* const part = reinterpret_cast<__m128i*>(column + at);
    _mm_storeu_si128(part, _mm_blendv_epi8(_mm_loadu_si128(part), pattern, chosen));
  }
}

// Calls visit(at, chosen) for every four entries, with all ones in the lanes of `packets`.
template <class Visit>
[[gnu::always_inline]] inline void for_each_four(PacketMask packets, Visit visit) noexcept {
#pragma GCC unroll 4
  for (unsigned from = 0; from < kMaxBurst; from += 16) {
    const __m128i mask = _mm_set1_epi32(static_cast<int>(packets >> from));
#pragma GCC unroll 4
    for (unsigned at = 0; at < 16; at += 4) {
      const __m128i bits = _mm_setr_epi32(1 << at, 2 << at, 4 << at, 8 << at);
      visit(from + at, _mm_cmpeq_epi32(mask & bits, bits));
    }
  }
}

// It must fit in 32 bits.
uint32_t sum_of_entries(const uint32_t* column, PacketMask packets) noexcept;

// Of its first `size` entries.
uint64_t sum_of(const uint32_t* column, unsigned size) noexcept;

}  // namespace weir
