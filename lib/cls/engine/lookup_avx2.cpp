// The burst-wide lookup. For each table in turn: hash eight packets at a time and keep those whose slot could
// improve on their result; fetch those packets' leaves; then test each leaf's eight rows at once. No branch
// depends on a packet, so the cache misses of a whole burst overlap.
#include <immintrin.h>

#include "weir/cls/engine/view.h"
#include "weir/packet/lanes.h"

namespace weir::engine {
namespace {

using namespace lanes;

// The writer may be storing to either. Each aligned load is atomic, which C++ has no way to say of a vector.
WEIR_AVX2_INLINE __m128 load_pair(const Slot& low, const Slot& high) {
  __m128 pair;
  asm("vmovq %1, %0\n\tvmovhps %2, %0, %0" : "=x"(pair) : "m"(low), "m"(high));
  return pair;
}

// The slots of indexes 0, 1, 4 and 5. Loading them one by one beats the gather instruction on AMD processors,
// and on Intel ones with the microcode against Downfall.
WEIR_AVX2_INLINE __m256 load_slots(const Slot* slots, const uint32_t* indexes) {
  return _mm256_set_m128(load_pair(slots[indexes[4]], slots[indexes[5]]),
                         load_pair(slots[indexes[0]], slots[indexes[1]]));
}

// Hides how a value was made, so that the compiler does not work it out again in some longer way.
template <class T>
WEIR_AVX2_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

// If there are `hits` and `order` beats `best`, takes it and its result. A compiler would branch here, and
// whether a leaf has a hit is as good as random.
WEIR_AVX2_INLINE void keep_better(unsigned hits, Order order, uint32_t result, Order& best,
                                  uint32_t& best_result) {
  asm("test %[hits], %[hits]\n\t"
      "cmovz %[best], %[order]\n\t"
      "cmp %[best], %[order]\n\t"
      "cmovb %[order], %[best]\n\t"
      "cmovb %[result], %[best_result]"
      : [order] "+&r"(order), [best] "+&r"(best), [best_result] "+&r"(best_result)
      : [hits] "r"(hits), [result] "r"(result)
      : "cc");
}

class BurstSearch {
 public:
  WEIR_AVX2_INLINE BurstSearch(const View& view, const KeyColumns& keys, PacketMask packets,
                               Verifier& verifier)
      : arena_(view.arena->data()),
        version_(view.version),
        is_large_(view.is_large),
        keys_(keys),
        packets_(packets),
        end_((std::bit_width(packets) + kLanes - 1) & ~(kLanes - 1)),
        verifier_(verifier) {
    for (unsigned at = 0; at < end_; at += kLanes) {
      const __m256i tags = load8(keys.word[kWordTag] + at);
      store8(tags_ + at, _mm256_slli_epi32(tags, 16) | _mm256_andnot_si256(tags, spread(0xffff)));
      store8(results_ + at, spread(kNoResult));
      store8(orders_ + at, spread(~0U));
      store8(orders_ + at + kLanes / 2, spread(~0U));
    }
  }

  WEIR_AVX2_INLINE void search(const Table& table) {
    hash(table);
    PacketMask visitors = probe(table);
    if (is_large_) fetch_leaves(visitors);
    if (table.is_plain) {
      while (visitors != 0) visitors = test_leaves<true>(table, visitors);
    } else {
      while (visitors != 0) visitors = test_leaves<false>(table, visitors);
    }
  }

  WEIR_AVX2_INLINE void report(RuleId* winners) const {
    for (unsigned at = 0; at < end_; at += kLanes)
      store8(winners + at, load8(results_ + at) & spread(kResultId));
  }

 private:
  // Leaves each packet's slot in `slot_`, and its signature in `signature_`.
  WEIR_AVX2_INLINE void hash(const Table& table) {
    switch (table.hashed_count) {
      case 1:
        return hash<1>(table);
      case 2:
        return hash<2>(table);
      case 3:
        return hash<3>(table);
      default:
        return hash<0>(table);
    }
  }

  // `Hashed` is 0 for any number of words.
  template <unsigned Hashed>
  WEIR_AVX2_INLINE void hash(const Table& table) {
    const unsigned hashed = Hashed != 0 ? Hashed : table.hashed_count;
    const uint32_t* words[Hashed != 0 ? Hashed : unsigned{kKeyWords}];
    __m256i masks[Hashed != 0 ? Hashed : unsigned{kKeyWords}];
#pragma GCC unroll 3
    for (unsigned i = 0; i < hashed; ++i) {
      words[i] = keys_.word[table.hashed_word[i]];
      masks[i] = spread(table.hashed_mask[i]);
    }
    const __m256i seed = spread(table.seed);
    const __m256i multiplier = spread(table.multiplier);
    const __m128i shift = _mm_cvtsi32_si128(table.slot_shift - 4);
    for (size_t at = 0, end = end_; at < end; at += kLanes) {
      __m256i hash = seed;
#pragma GCC unroll 3
      for (unsigned i = 0; i < hashed; ++i) {
        hash = _mm256_mullo_epi32(hash ^ (load8(words[i] + at) & masks[i]), multiplier);
        hash ^= _mm256_srli_epi32(hash, 15);
      }
      hash = _mm256_srl_epi32(_mm256_mullo_epi32(hash, multiplier), shift);
      store8(slot_ + at, _mm256_srli_epi32(hash, 4));
      store8(signature_ + at, hash & spread(15));
    }
  }

  // Returns the packets that must look at their chain, and leaves its first leaf in `target_`.
  WEIR_AVX2_INLINE PacketMask probe(const Table& table) {
    const auto* slots = reinterpret_cast<const Slot*>(arena_ + table.slots);
    PacketMask visitors = 0;
    __m256i all_chains = _mm256_setzero_si256();
    for (size_t at = 0, end = end_; at < end; at += kLanes) {
      const __m256 even = load_slots(slots, slot_ + at);
      const __m256 odd = load_slots(slots, slot_ + at + 2);
      const __m256i filter = _mm256_castps_si256(_mm256_shuffle_ps(even, odd, 0x88));
      const __m256i chain = _mm256_castps_si256(_mm256_shuffle_ps(even, odd, 0xdd));
      store8(target_ + at, chain);
      all_chains |= chain;

      const __m256i has_key = _mm256_slli_epi32(_mm256_srlv_epi32(filter, load8(signature_ + at)), 31);
      const __m256i beaten = _mm256_cmpgt_epi32(_mm256_srli_epi32(filter, kLevelShift),
                                                _mm256_srli_epi32(load8(results_ + at), kLevelShift));
      visitors |= PacketMask{top_bits(_mm256_andnot_si256(beaten, has_key))} << at;
    }
    visitors &= packets_;
    if (_mm256_testz_si256(all_chains, spread(kRefFork)) == 0) [[unlikely]] {
      for (const unsigned packet : Bits(visitors)) {
        const Ref chain = __atomic_load_n(&slots[slot_[packet]].chain, __ATOMIC_ACQUIRE);
        target_[packet] = resolve(arena_, chain, version_);
      }
    }
    return visitors;
  }

  WEIR_AVX2_INLINE void fetch_leaves(PacketMask visitors) const {
    for (; visitors != 0; visitors = _blsr_u64(visitors)) {
      const Ref ref = target_[_tzcnt_u64(visitors)];
      // With two columns the results lie 28 bytes a row in, and the orders just behind.
      const std::byte* const leaf = arena_ + offset_of(ref);
      __builtin_prefetch(leaf);
      __builtin_prefetch(leaf + rows_of(ref) * 16);
      __builtin_prefetch(leaf + rows_of(ref) * 32);
    }
  }

  // Tests one leaf for each visitor, and returns those that must go on to the next. It is a function of its
  // own so that the loop has all the registers.
  template <bool Plain>
  WEIR_AVX2 __attribute__((noinline)) PacketMask test_leaves(const Table& table, PacketMask visitors) {
    const unsigned columns = Plain ? kNarrowColumns : table.column_count;
    const std::byte* const arena = arena_;
    const KeyColumns& keys = keys_;
    for (PacketMask left = visitors; left != 0; left = _blsr_u64(left)) {
      const size_t packet = _tzcnt_u64(left);
      const Ref ref = target_[packet];
      const size_t rows = rows_of(ref);
      // Three bases and scaled strides reach every column without further arithmetic.
      const size_t stride = opaque(rows * sizeof(uint32_t));
      const std::byte* const tags = opaque(arena + offset_of(ref));
      const std::byte* const highs = opaque(tags + 2 * stride);
      const std::byte* column_at = opaque(highs + stride);

      // Saturating subtraction is zero just where a port is on the right side of its bound.
      const __m256i port_pair = spread(keys.word[kWordPorts][packet]);
      __m256i wrong = (load8(tags) & spread(tags_[packet])) |
                      _mm256_subs_epu16(load8(tags + stride), port_pair) |
                      _mm256_subs_epu16(port_pair, load8(highs));
#pragma GCC unroll 2
      for (unsigned column = 0; column < columns; ++column, column_at += 2 * stride) {
        const unsigned word = Plain ? kWordSrc0 + column : table.column_word[column];
        wrong |= (spread(keys.word[word][packet]) ^ load8(column_at)) & load8(column_at + stride);
      }
      hits_[packet] = top_bits(_mm256_cmpeq_epi32(wrong, _mm256_setzero_si256()));
    }
    return keep_winners<Plain>(LeafLayout{1, columns}.results(), visitors);
  }

  // A loop of its own: one long chain of dependent steps would leave the processor too few packets to
  // overlap.
  template <bool Plain>
  WEIR_AVX2_INLINE PacketMask keep_winners(size_t result_cell, PacketMask visitors) {
    const std::byte* const arena = arena_;
    PacketMask going_on = 0;
    for (; visitors != 0; visitors = _blsr_u64(visitors)) {
      const size_t packet = _tzcnt_u64(visitors);
      const Ref ref = target_[packet];
      const size_t rows = rows_of(ref);
      unsigned hits = _bzhi_u32(hits_[packet], rows);
      const auto* const results =
          reinterpret_cast<const uint32_t*>(arena + offset_of(ref)) + result_cell * rows;
      const uint32_t* const next = opaque(results + rows);
      size_t row = _tzcnt_u32(hits) & (kLanes - 1);
      if (!Plain && (results[row] & kResultPartial) != 0) [[unlikely]] {
        hits = confirm(results, next + 1, hits, packet);
        row = _tzcnt_u32(hits) & (kLanes - 1);
      }
      Order best = orders_[packet];
      keep_better(hits, load_unaligned<Order>(next + 1 + 2 * row), results[row], best, results_[packet]);
      orders_[packet] = best;
      target_[packet] = *next;
      going_on |= PacketMask{load_unaligned<Order>(next + 1 + 2 * rows) < best} << packet;
    }
    return going_on;
  }

  // Clears the leading hits that the verifier rejects.
  __attribute__((noinline)) unsigned confirm(const uint32_t* results, const uint32_t* orders, unsigned hits,
                                             size_t packet) {
    for (; hits != 0; hits &= hits - 1) {
      const unsigned row = std::countr_zero(hits);
      const auto order = load_unaligned<Order>(orders + 2 * row);
      if (order >= orders_[packet] || (results[row] & kResultPartial) == 0) break;
      if (verifier_.holds_in_order(results[row] & kResultId, order, packet)) break;
    }
    return hits;
  }

  alignas(64) uint32_t tags_[kMaxBurst];
  uint32_t results_[kMaxBurst];
  Order orders_[kMaxBurst];
  uint32_t slot_[kMaxBurst];
  uint32_t signature_[kMaxBurst];
  uint32_t target_[kMaxBurst];
  uint32_t hits_[kMaxBurst];
  const std::byte* const arena_;
  const Version version_;
  const bool is_large_;
  const KeyColumns& keys_;
  const PacketMask packets_;
  const unsigned end_;
  Verifier& verifier_;
};

WEIR_AVX2 void search_burst(const View& view, const KeyColumns& keys, PacketMask packets, Verifier& verifier,
                            RuleId* winners) {
  BurstSearch search(view, keys, packets, verifier);
  for (const Table& table : view.tables) search.search(table);
  search.report(winners);
}

}  // namespace

void lookup_avx2(const View& view, const KeyColumns& keys, PacketMask packets, Verifier& verifier,
                 RuleId* winners) noexcept {
  search_burst(view, keys, packets, verifier, winners);
}

}  // namespace weir::engine
