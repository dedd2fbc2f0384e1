// Leaves of one row, as exact rules mostly have. Such a leaf would fill one lane of a vector, so the leaves
// of eight packets are turned into columns and tested together. The AVX2 and AVX-512 kernels share this.
#pragma once

#include "weir/cls/engine/search.h"
#include "weir/packet/lanes.h"

namespace weir::engine {

// Offers the rows of those among `packets` that have such a leaf in a narrow table, and returns them; none if
// they are too few to pay. It spoils the offers of all other packets.
WEIR_AVX2 inline PacketMask offer_single_rows(const std::byte* arena, const KeyColumns& keys,
                                              PacketMask packets, Scratch& scratch) {
  using namespace lanes;
  constexpr int kFewest = 20;
  constexpr LeafLayout kLayout{1, kNarrowColumns};
  static_assert(kLayout.tags() == 0 && kLayout.lows() == 1 && kLayout.highs() == 2 &&
                kLayout.values(0) == 3 && kLayout.masks(0) == 4 && kLayout.values(1) == 5 &&
                kLayout.masks(1) == 6 && kLayout.answer(0) == 7);
  if (std::popcount(packets) < kFewest) return 0;

  // The other packets get the empty leaf, at offset zero.
  alignas(32) uint32_t offsets[kMaxBurst];
  PacketMask singles = 0;
#pragma GCC unroll 8
  for (unsigned at = 0; at < kMaxBurst; at += kLanes) {
    const __m256i ref = load8(scratch.leaf + at);
    const __m256i is_single = equals(ref & spread(kUnitBytes - 1), 0) & lanes_of(packets >> at);
    store8(offsets + at, ref & is_single);
    singles |= PacketMask{top_bits(is_single)} << at;
  }
  if (std::popcount(singles) < kFewest) return 0;

  const __m256i answers =
      _mm256_set1_epi64x(reinterpret_cast<intptr_t>(arena + kLayout.answer(0) * sizeof(uint32_t)));
  for (size_t at = 0; at < kMaxBurst; at += kLanes) {
    const std::byte* leaves[kLanes];
#pragma GCC unroll 8
    for (size_t i = 0; i < kLanes; ++i) leaves[i] = arena + offsets[at + i];
    const FourColumns front = columns_at(leaves, 0);
    const FourColumns back = columns_at(leaves, 16);
    const __m256i ports = load8(keys.word[kWordPorts] + at);
    const __m256i wrong = (front.word[0] & load8(scratch.tag + at)) |
                          _mm256_subs_epu16(front.word[1], ports) | _mm256_subs_epu16(ports, front.word[2]) |
                          ((load8(keys.word[kWordSrc0] + at) ^ front.word[3]) & back.word[0]) |
                          ((load8(keys.word[kWordDst0] + at) ^ back.word[1]) & back.word[2]);
    const __m256i hit = equals(wrong, 0);
    store8(scratch.hits + at, _mm256_srli_epi32(hit, 31));
    store8(scratch.offer + at, _mm256_blendv_epi8(spread(kNoResult), back.word[3], hit));
#pragma GCC unroll 2
    for (size_t half = at; half < at + kLanes; half += 4) {
      const __m128i four = _mm_load_si128(reinterpret_cast<const __m128i*>(offsets + half));
      store8(scratch.offer_answer + half, _mm256_add_epi64(answers, _mm256_cvtepu32_epi64(four)));
    }
  }
  return singles;
}

}  // namespace weir::engine
