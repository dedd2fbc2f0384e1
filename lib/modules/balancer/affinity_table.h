#pragma once

#include <emmintrin.h>

#include <bit>
#include <cstdint>
#include <span>

#include "weir/base/zeroed_block.h"

namespace weir::balance {

// A backend's number among those of all services.
using BackendId = uint32_t;
inline constexpr unsigned kBackendIdBits = 18;

// Seconds, counted round. No timeout is as long as half a turn, and sweeps come far more often.
using FlowTime = uint16_t;

// One word, so that other threads see all of it or none:  tag:28  backend:18  state:2  deadline:16.
// Two flows with one bucket and tag share an entry, and so a backend.
struct FlowEntry {
  enum State : uint32_t { kEmpty, kNew, kClosing, kEstablished };
  static constexpr unsigned kTagShift = 36;

  uint64_t bits = 0;

  static uint32_t tag_of(uint64_t hash) noexcept { return (hash & 0xfffffff) | 1; }
  static FlowEntry make(uint64_t hash, BackendId backend) noexcept {
    return {uint64_t{tag_of(hash)} << kTagShift | uint64_t{backend} << 18};
  }
  FlowEntry with(State next, FlowTime deadline) const noexcept {
    return {(bits & ~uint64_t{0x3ffff}) | next << 16 | deadline};
  }

  BackendId backend() const noexcept { return bits >> 18 & ((1U << kBackendIdBits) - 1); }
  State state() const noexcept { return static_cast<State>(bits >> 16 & 3); }
  bool is_live(FlowTime now) const noexcept { return static_cast<int16_t>(bits - now) > 0; }
};

// Which backend each of one worker's flows has, in buckets of a cache line. That worker alone calls find,
// vacancy and store; any thread may call the rest.
class AffinityTable {
 public:
  static constexpr unsigned kWays = 8;

  explicit AffinityTable(size_t flows)
      : buckets_((flows + kWays - 1) / kWays), memory_(buckets_ * kWays * sizeof(uint64_t)) {}

  uint64_t* bucket(uint64_t hash) const noexcept {
    return entries() + ((hash >> 32) * buckets_ >> 32) * kWays;
  }

  // The flow's place, live or not, or null.
  static uint64_t* find(uint64_t* bucket, uint64_t hash) noexcept {
    const __m128i tag = _mm_set1_epi32(static_cast<int>(FlowEntry::tag_of(hash)));
    const auto same = [&](unsigned from) {
      return _mm_cmpeq_epi32(_mm_srli_epi32(halves<0xdd>(bucket + from), FlowEntry::kTagShift - 32), tag);
    };
    const unsigned found = lanes(same(0), same(4));
    return found != 0 ? bucket + std::countr_zero(found) / 2 : nullptr;
  }

  // A place that is free, or else that of a flow with only one packet so far, or null. So a flood of new
  // flows displaces only its like.
  static uint64_t* vacancy(uint64_t* bucket, uint64_t hash, FlowTime now) noexcept {
    const __m128i first = halves<0x88>(bucket);
    const __m128i second = halves<0x88>(bucket + 4);
    const auto is_free = [&](__m128i low) {
      const __m128i left = _mm_slli_epi32(_mm_sub_epi32(low, _mm_set1_epi32(now)), 16);
      return _mm_or_si128(_mm_cmplt_epi32(left, _mm_set1_epi32(1)),
                          _mm_cmpeq_epi32(low, _mm_setzero_si128()));
    };
    const auto is_new = [](__m128i low) {
      return _mm_cmpeq_epi32(_mm_and_si128(low, _mm_set1_epi32(3 << 16)),
                             _mm_set1_epi32(FlowEntry::kNew << 16));
    };
    const unsigned free = lanes(is_free(first), is_free(second));
    const unsigned places = free != 0 ? free : lanes(is_new(first), is_new(second));
    if (places == 0) return nullptr;
    const unsigned start = hash >> 28 & (kWays - 1);
    return bucket + (start + std::countr_zero((places << 16 | places) >> 2 * start) / 2) % kWays;
  }

  static FlowEntry load(const uint64_t* place) noexcept { return {__atomic_load_n(place, __ATOMIC_RELAXED)}; }
  // NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it
  static void store(uint64_t* place, FlowEntry entry) noexcept {
    __atomic_store_n(place, entry.bits, __ATOMIC_RELAXED);
  }

  // The flow's entry if it is live, or else an empty one.
  FlowEntry peek(uint64_t hash, FlowTime now) const noexcept;

  // Adds each live flow to its backend's count. Clears the expired ones, and those of backends that are gone.
  void sweep(FlowTime now, std::span<const uint8_t> is_gone, std::span<uint64_t> counts) const noexcept;

 private:
  uint64_t* entries() const noexcept { return reinterpret_cast<uint64_t*>(memory_.data()); }

  // The low (0x88) or high (0xdd) halves of four entries. A sweep may clear one meanwhile, which is harmless:
  // the entry that is chosen is loaded again.
  template <int Which>
  __attribute__((no_sanitize("thread"))) static __m128i halves(const uint64_t* four) noexcept {
    const auto* const pairs = reinterpret_cast<const __m128*>(four);
    return _mm_castps_si128(_mm_shuffle_ps(pairs[0], pairs[1], Which));
  }
  // Two bits for each entry.
  static unsigned lanes(__m128i first, __m128i second) noexcept {
    return _mm_movemask_epi8(_mm_packs_epi32(first, second));
  }

  size_t buckets_;
  ZeroedBlock memory_;
};

}  // namespace weir::balance
