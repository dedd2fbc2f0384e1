#include "weir/pmd_afxdp/mbuf_frames.h"

#include "weir/base/simd.h"

namespace weir {
namespace {

// The entries behind the last frame must be zero.
[[gnu::always_inline]] inline void measure_frames(Burst& burst) {
  uint32_t bytes = 0;
  uint32_t longest = 0;
  for (unsigned i = 0; i < kMaxBurst; ++i) {
    const uint32_t length = burst.key.word[kWordLength][i] = burst.length[i];
    bytes += length;
    longest = std::max(longest, length);
  }
  burst.total_length = bytes;
  burst.longest_length = longest;
}

WEIR_AVX2 void measure_frames_with_avx2(Burst& burst) { measure_frames(burst); }

}  // namespace

uint64_t describe_frames(Burst& burst) noexcept {
  uint64_t bytes = 0;
  for (unsigned i = 0; i < burst.size; ++i) {
    rte_mbuf* const buffer = buffer_of(burst, i);
    burst.set_frame(i, rte_pktmbuf_mtod(buffer, uint8_t*), buffer->data_len, buffer->pkt_len);
    bytes += buffer->pkt_len;
  }
  burst.room_offset = 0;
  return bytes;
}

uint64_t describe_plain_frames(Burst& burst) noexcept {
  const auto describe = [&](size_t i) {
    rte_mbuf* const buffer = buffer_of(burst, i);
    uint8_t* const frame = reinterpret_cast<uint8_t*>(buffer + 1) + buffer->data_off;
    __builtin_prefetch(frame);
    burst.length[i] = buffer->data_len;
    burst.data[i] = frame;
  };
  if (const size_t size = burst.size; size == kMaxBurst) {
#pragma GCC unroll 16
    for (size_t i = 0; i < kMaxBurst; ++i) describe(i);
  } else {
    std::ranges::fill(burst.length, 0);
    for (size_t i = 0; i < size; ++i) describe(i);
  }
  has_avx2() ? measure_frames_with_avx2(burst) : measure_frames(burst);
  burst.room_offset = sizeof(rte_mbuf);
  burst.reframed = false;
  return burst.total_length;
}

bool are_plain_buffers(const Burst& burst, const rte_mempool* pool) noexcept {
  // The counts and the flags lie side by side, so one vector gathers them for the whole burst.
  static_assert(offsetof(rte_mbuf, refcnt) - offsetof(rte_mbuf, data_off) == 2 &&
                offsetof(rte_mbuf, nb_segs) - offsetof(rte_mbuf, data_off) == 4 &&
                offsetof(rte_mbuf, ol_flags) - offsetof(rte_mbuf, data_off) == 8);
  __m128i counts = _mm_setzero_si128();
  uintptr_t other_pool = 0;
#pragma GCC unroll 4
  for (size_t i = 0, size = burst.size; i < size; ++i) {
    const rte_mbuf* const buffer = buffer_of(burst, i);
    counts |= _mm_loadu_si128(reinterpret_cast<const __m128i*>(&buffer->data_off));
    other_pool |= reinterpret_cast<uintptr_t>(buffer->pool) ^ reinterpret_cast<uintptr_t>(pool);
  }
  const int owners_and_segments = _mm_extract_epi16(counts, 1) | _mm_extract_epi16(counts, 2);
  const auto flags = static_cast<uint64_t>(_mm_extract_epi64(counts, 1));
  return other_pool == 0 && owners_and_segments == 1 &&
         (flags & (RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL)) == 0;
}

}  // namespace weir
