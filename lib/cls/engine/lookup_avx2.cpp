// The burst-wide lookup. For each table in turn: hash eight packets at a time and keep those whose slot could
// improve on their result; fetch those packets' leaves; then test each leaf's eight rows at once. No branch
// depends on a packet, so the cache misses of a whole burst overlap.
#include <immintrin.h>

#include <span>

#include "weir/cls/engine/view.h"
#include "weir/packet/lanes.h"

namespace weir::engine {
namespace {

using namespace lanes;

// A table's visitors are the packets that must look at one of its leaves. From this many on, it is quicker to
// work on the whole burst in vectors than on each visitor in turn.
constexpr int kManyVisitors = 20;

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

// The four orders that start at these cells.
WEIR_AVX2_INLINE __m256i load_orders(const uint32_t* cells, const uint32_t* indexes) {
  const auto at = [&](unsigned i) { return load_unaligned<int64_t>(cells + indexes[i]); };
  return _mm256_setr_epi64x(at(0), at(1), at(2), at(3));
}

WEIR_AVX2_INLINE __m256i load_cells(const uint32_t* cells, const uint32_t* indexes) {
  const auto at = [&](unsigned i) { return static_cast<int>(cells[indexes[i]]); };
  return _mm256_setr_epi32(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7));
}

// The processor compares only signed numbers.
WEIR_AVX2_INLINE __m256i orders_below(__m256i orders, __m256i bounds) {
  const __m256i sign = _mm256_set1_epi64x(INT64_MIN);
  return _mm256_cmpgt_epi64(bounds ^ sign, orders ^ sign);
}

// All ones in the lanes whose bit is set among the low eight.
WEIR_AVX2_INLINE __m256i lanes_of(PacketMask bits) {
  const __m256i lane_bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
  return _mm256_cmpeq_epi32(spread(static_cast<uint32_t>(bits)) & lane_bits, lane_bits);
}

// No lane may be zero. Once the lowest bit stands alone, its place is the exponent of a float.
WEIR_AVX2_INLINE __m256i trailing_zeros(__m256i bits) {
  const __m256 lowest = _mm256_cvtepi32_ps(bits & _mm256_sub_epi32(_mm256_setzero_si256(), bits));
  return _mm256_sub_epi32(_mm256_srli_epi32(_mm256_castps_si256(lowest), 23), spread(127));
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
      store8(hits_ + at, spread(0));
      store8(orders_ + at, spread(~0U));
      store8(orders_ + at + kLanes / 2, spread(~0U));
    }
  }

  // Each table is hashed a turn early, which gives the processor work while it waits for the leaves.
  WEIR_AVX2_INLINE void search(std::span<const Table> tables) {
    if (!tables.empty()) hash(tables.front());
    for (const Table& table : tables) {
      PacketMask visitors = probe(table);
      if (is_large_) fetch_leaves(visitors);
      if (&table != &tables.back()) hash((&table)[1]);
      if (table.is_plain) {
        while (visitors != 0) visitors = test_leaves<true>(table, visitors);
      } else {
        while (visitors != 0) visitors = test_leaves<false>(table, visitors);
      }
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
    constexpr unsigned kMostWords = Hashed != 0 ? Hashed : unsigned{kKeyWords};
    const uint32_t* words[kMostWords];
    __m256i masks[kMostWords];
#pragma GCC unroll 3
    for (unsigned i = 0; i < hashed; ++i) {
      words[i] = keys_.word[table.hashed_word[i]];
      masks[i] = spread(table.hashed_mask[i]);
    }
    const ColumnHash::Avx2<kMostWords> hasher(table.hasher, hashed);
    const __m128i shift = _mm_cvtsi32_si128(table.slot_shift - 4);
    for (size_t at = 0, end = end_; at < end; at += kLanes) {
      const __m256i hash = _mm256_srl_epi32(hasher.of_eight(words, masks, at), shift);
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
    const unsigned result_cell = LeafLayout{1, columns}.results();
    return std::popcount(visitors) >= kManyVisitors ? keep_winners_by_lane<Plain>(result_cell, visitors)
                                                    : keep_winners<Plain>(result_cell, visitors);
  }

  // Notes where each visitor's first hit has its result and its order, and returns those that have a hit. The
  // others get the row behind the last, where the next leaf and its first order lie.
  WEIR_AVX2_INLINE PacketMask locate_hits(unsigned result_cell, PacketMask visitors) {
    PacketMask hit = 0;
    for (size_t at = 0, end = end_; at < end; at += kLanes) {
      const __m256i ref = load8(target_ + at) & lanes_of(visitors >> at);
      const __m256i rows = _mm256_add_epi32(ref & spread(kRefRows), spread(1));
      const __m256i row = trailing_zeros(load8(hits_ + at) | _mm256_sllv_epi32(spread(1), rows));
      hit |= PacketMask{top_bits(_mm256_sub_epi32(row, rows))} << at;
      const __m256i leaf = _mm256_srli_epi32(ref & spread(offset_of(~0U)), 2);
      const __m256i result =
          _mm256_add_epi32(_mm256_add_epi32(leaf, row), _mm256_mullo_epi16(rows, spread(result_cell)));
      store8(result_at_ + at, result);
      store8(order_at_ + at, _mm256_add_epi32(result, _mm256_add_epi32(rows, row)));
    }
    return hit & visitors;
  }

  // What keep_winners does, eight packets at a time. It leaves hits that need confirming to that.
  template <bool Plain>
  WEIR_AVX2_INLINE PacketMask keep_winners_by_lane(unsigned result_cell, PacketMask visitors) {
    const PacketMask hit = locate_hits(result_cell, visitors);
    const auto* const cells = reinterpret_cast<const uint32_t*>(arena_);
    PacketMask better = 0;
    PacketMask partial = 0;
    for (size_t at = 0, end = end_; at < end; at += kLanes) {
      const __m256i cell = load_cells(cells, result_at_ + at);
      // The link to the next leaf lies between the results and the orders.
      const __m256i orders[] = {load_orders(cells + 1, order_at_ + at),
                                load_orders(cells + 1, order_at_ + at + 4)};
      const __m256i bests[] = {load8(orders_ + at), load8(orders_ + at + 4)};
      const __m256i beats = _mm256_permute4x64_epi64(
          _mm256_packs_epi32(orders_below(orders[0], bests[0]), orders_below(orders[1], bests[1])), 0xd8);
      better |= PacketMask{top_bits(beats)} << at;

      const __m256i has_hit = lanes_of(hit >> at);
      __m256i wins = beats & has_hit;
      if constexpr (Plain) {
        store8(target_ + at, cell);
      } else {
        const __m256i is_partial = equals(cell & spread(kResultPartial), kResultPartial);
        partial |= PacketMask{top_bits(wins & is_partial)} << at;
        wins = _mm256_andnot_si256(is_partial, wins);
        store8(target_ + at, _mm256_blendv_epi8(cell, load8(target_ + at), has_hit));
      }
      store8(results_ + at, _mm256_blendv_epi8(load8(results_ + at), cell, wins));
      const __m128i halves[] = {_mm256_castsi256_si128(wins), _mm256_extracti128_si256(wins, 1)};
      store8(orders_ + at, _mm256_blendv_epi8(bests[0], orders[0], _mm256_cvtepi32_epi64(halves[0])));
      store8(orders_ + at + 4, _mm256_blendv_epi8(bests[1], orders[1], _mm256_cvtepi32_epi64(halves[1])));
    }
    return (better & visitors & ~hit) | (Plain ? 0 : keep_winners<Plain>(result_cell, partial));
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
  uint32_t result_at_[kMaxBurst];
  uint32_t order_at_[kMaxBurst];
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
  search.search(view.tables);
  search.report(winners);
}

}  // namespace

void lookup_avx2(const View& view, const KeyColumns& keys, PacketMask packets, Verifier& verifier,
                 RuleId* winners) noexcept {
  search_burst(view, keys, packets, verifier, winners);
}

}  // namespace weir::engine
