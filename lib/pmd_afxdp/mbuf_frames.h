// Between a burst's columns and the headers of DPDK's buffers.
#pragma once

#include <rte_ether.h>
#include <rte_mbuf.h>
#include <smmintrin.h>

#include "weir/packet/burst.h"

namespace weir {

inline rte_mbuf* buffer_of(const Burst& burst, unsigned packet) {
  return static_cast<rte_mbuf*>(burst.buffer[packet]);
}

inline rte_mbuf** buffers_of(Burst& burst) { return reinterpret_cast<rte_mbuf**>(burst.buffer); }

// Fills in where each frame lies. True if every buffer is whole, unshared and from `pool`.
inline bool describe_frames(Burst& burst, const rte_mempool* pool) {
  // The counts and the flags lie side by side, so one vector gathers them for the whole burst.
  static_assert(offsetof(rte_mbuf, refcnt) - offsetof(rte_mbuf, data_off) == 2 &&
                offsetof(rte_mbuf, nb_segs) - offsetof(rte_mbuf, data_off) == 4 &&
                offsetof(rte_mbuf, ol_flags) - offsetof(rte_mbuf, data_off) == 8);
  __m128i counts = _mm_setzero_si128();
  uintptr_t other_pool = 0;
  const size_t size = burst.size;
#pragma GCC unroll 4
  for (size_t i = 0; i < size; ++i) {
    rte_mbuf* const buffer = buffer_of(burst, i);
    auto* const frame = rte_pktmbuf_mtod(buffer, uint8_t*);
    __builtin_prefetch(frame);
    counts |= _mm_loadu_si128(reinterpret_cast<const __m128i*>(&buffer->data_off));
    other_pool |= reinterpret_cast<uintptr_t>(buffer->pool) ^ reinterpret_cast<uintptr_t>(pool);
    burst.length[i] = buffer->data_len;
    burst.data[i] = frame;
  }
  const int owners_and_segments = _mm_extract_epi16(counts, 1) | _mm_extract_epi16(counts, 2);
  const auto flags = static_cast<uint64_t>(_mm_extract_epi64(counts, 1));
  return other_pool == 0 && owners_and_segments == 1 &&
         (flags & (RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL)) == 0;
}

// The same for a driver that gives only fresh buffers from the queue's pool, though it may chain them.
// Returns the bytes of the whole frames.
inline uint64_t describe_fresh_frames(Burst& burst) {
  uint64_t bytes = 0;
  const size_t size = burst.size;
#pragma GCC unroll 4
  for (size_t i = 0; i < size; ++i) {
    rte_mbuf* const buffer = buffer_of(burst, i);
    auto* const frame = rte_pktmbuf_mtod(buffer, uint8_t*);
    __builtin_prefetch(frame);
    bytes += buffer->pkt_len;
    burst.length[i] = buffer->data_len;
    burst.data[i] = frame;
  }
  return bytes;
}

// Whether any frame may exceed the MTU or is cut short. Stale entries can only cause a closer look.
inline bool needs_closer_look(const Burst& burst, uint32_t mtu) {
  const __m128i longest = _mm_set1_epi32(static_cast<int>(mtu + RTE_ETHER_HDR_LEN));
  __m128i doubts = _mm_setzero_si128();
#pragma GCC unroll 16
  for (unsigned at = 0; at < kMaxBurst; at += 4) {
    const __m128i length = _mm_loadu_si128(reinterpret_cast<const __m128i*>(burst.length + at));
    const __m128i on_wire =
        _mm_loadu_si128(reinterpret_cast<const __m128i*>(burst.key.word[kWordLength] + at));
    doubts |= _mm_min_epu32(length, longest) ^ on_wire;
  }
  return _mm_testz_si128(doubts, doubts) == 0;
}

// An action may have moved either end of the frame.
inline void follow_frame(const Burst& burst, unsigned packet) {
  rte_mbuf* const buffer = buffer_of(burst, packet);
  const uint32_t length = burst.length[packet];
  buffer->data_off = static_cast<uint16_t>(burst.data[packet] - static_cast<uint8_t*>(buffer->buf_addr));
  // One store for both lengths. It also clears the VLAN field, which no offload of weir's reads.
  static_assert(offsetof(rte_mbuf, data_len) - offsetof(rte_mbuf, pkt_len) == 4 &&
                offsetof(rte_mbuf, vlan_tci) - offsetof(rte_mbuf, pkt_len) == 6);
  const uint64_t lengths = length * (uint64_t{1} << 32 | 1);
  std::memcpy(reinterpret_cast<char*>(buffer) + offsetof(rte_mbuf, pkt_len), &lengths, sizeof lengths);
}

// Another owner of a shared buffer may have its own bytes there.
inline size_t headroom_in_mbuf(const Burst& burst, unsigned packet) noexcept {
  const rte_mbuf* buffer = buffer_of(burst, packet);
  if (!RTE_MBUF_DIRECT(buffer) || rte_mbuf_refcnt_read(buffer) != 1) return 0;
  return burst.data[packet] - static_cast<const uint8_t*>(buffer->buf_addr);
}

}  // namespace weir
