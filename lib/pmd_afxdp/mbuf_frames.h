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

// Fills in where each frame lies, and how long it is. Returns the bytes of the whole frames.
uint64_t describe_frames(Burst& burst) noexcept;
// The same, quicker, if each buffer is whole, unshared and has no private area.
uint64_t describe_plain_frames(Burst& burst) noexcept;

// Whether every buffer is whole, unshared and from `pool`.
bool are_plain_buffers(const Burst& burst, const rte_mempool* pool) noexcept;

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
