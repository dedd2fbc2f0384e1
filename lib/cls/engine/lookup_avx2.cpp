// The kernels for AVX2: eight packets, or eight rows of a leaf, at a time.
#include "weir/cls/engine/search.h"
#include "weir/cls/engine/single_rows.h"
#include "weir/cls/engine/slot_loads.h"
#include "weir/packet/lanes.h"

namespace weir::engine {
namespace {

using namespace lanes;

constexpr unsigned kGroups = kMaxBurst / kLanes;

// The slots of indexes 0, 1, 4 and 5.
WEIR_AVX2_INLINE __m256 load_four_slots(const Slot* slots, const uint32_t* indexes) {
  return _mm256_set_m128(load_slot_pair(slots[indexes[4]], slots[indexes[5]]),
                         load_slot_pair(slots[indexes[0]], slots[indexes[1]]));
}

// The lanes in which this one bit is set.
template <uint32_t Bit>
WEIR_AVX2_INLINE PacketMask lanes_with(__m256i words) {
  constexpr int kToSign = std::countl_zero(Bit);
  return top_bits(_mm256_slli_epi32(words, kToSign));
}

WEIR_AVX2_INLINE __m256i levels_of(__m256i results) { return _mm256_srli_epi32(results, kLevelShift); }

struct Avx2Kernels {
  static constexpr auto test_single_rows = offer_single_rows;

  WEIR_AVX2 static void hash(const Table& table, const KeyColumns& keys, unsigned end, Scratch& scratch) {
    switch (table.hashed_count) {
      case 1:
        return hash_words<1>(table, keys, end, scratch);
      case 2:
        return hash_words<2>(table, keys, end, scratch);
      case 3:
        return hash_words<3>(table, keys, end, scratch);
      default:
        return hash_words<0>(table, keys, end, scratch);
    }
  }

  // `Hashed` is 0 for any number of words.
  template <unsigned Hashed>
  WEIR_AVX2_INLINE static void hash_words(const Table& table, const KeyColumns& keys, unsigned end,
                                          Scratch& scratch) {
    const unsigned hashed = Hashed != 0 ? Hashed : table.hashed_count;
    constexpr unsigned kMostWords = Hashed != 0 ? Hashed : unsigned{kKeyWords};
    const uint32_t* words[kMostWords];
    __m256i masks[kMostWords];
#pragma GCC unroll 3
    for (unsigned i = 0; i < hashed; ++i) {
      words[i] = keys.word[table.hashed_word[i]];
      masks[i] = spread(table.hashed_mask[i]);
    }
    const ColumnHash::Avx2<kMostWords> hasher(table.hasher, hashed);
    const __m128i shift = _mm_cvtsi32_si128(table.slot_shift - 4);
    for (size_t at = 0; at < end; at += kLanes) {
      const __m256i hash = _mm256_srl_epi32(hasher.of_eight(words, masks, at), shift);
      store8(scratch.slot + at, _mm256_srli_epi32(hash, 4));
      store8(scratch.signature + at, hash & spread(15));
    }
  }

  WEIR_AVX2 static Probed probe(const Slot* slots, unsigned end, Scratch& scratch) {
    Probed probed{};
    for (size_t at = 0; at < end; at += kLanes) {
      if ((scratch.packets >> at & 0xff) == 0) continue;  // as with the few that a flow cache has missed
      const __m256 even = load_four_slots(slots, scratch.slot + at);
      const __m256 odd = load_four_slots(slots, scratch.slot + at + 2);
      const __m256i filter = _mm256_castps_si256(_mm256_shuffle_ps(even, odd, 0x88));
      const __m256i leaf = _mm256_castps_si256(_mm256_shuffle_ps(even, odd, 0xdd));
      store8(scratch.leaf + at, leaf);
      const __m256i has_key = _mm256_slli_epi32(_mm256_srlv_epi32(filter, load8(scratch.signature + at)), 31);
      const __m256i beaten = _mm256_cmpgt_epi32(levels_of(filter), levels_of(load8(scratch.best + at)));
      probed.visitors |= PacketMask{top_bits(_mm256_andnot_si256(beaten, has_key))} << at;
      probed.tall |= lanes_with<kRefTall>(leaf) << at;
      probed.forked |= lanes_with<kRefFork>(leaf) << at;
    }
    return probed;
  }

  // Which of the eight rows from `tags` on the packet fits.
  template <bool Narrow>
  WEIR_AVX2_INLINE static unsigned test_rows(const Table& table, const std::byte* tags, size_t stride,
                                             const KeyColumns& keys, size_t packet, const Scratch& scratch) {
    // Three bases and scaled strides reach every column without further arithmetic.
    const std::byte* const highs = opaque(tags + 2 * stride);
    const std::byte* column_at = opaque(highs + stride);
    // Saturating subtraction is zero just where a port is on the right side of its bound.
    const __m256i ports = spread(keys.word[kWordPorts][packet]);
    __m256i wrong = (load8(tags) & spread(scratch.tag[packet])) |
                    _mm256_subs_epu16(load8(tags + stride), ports) | _mm256_subs_epu16(ports, load8(highs));
    const unsigned columns = Narrow ? kNarrowColumns : table.column_count;
#pragma GCC unroll 2
    for (unsigned column = 0; column < columns; ++column, column_at += 2 * stride) {
      const unsigned word = Narrow ? kWordSrc0 + column : table.column_word[column];
      wrong |= (spread(keys.word[word][packet]) ^ load8(column_at)) & load8(column_at + stride);
    }
    return top_bits(equals(wrong, 0));
  }

  // A function of its own, so that the loop has all the registers.
  template <bool Narrow, bool Tall>
  WEIR_AVX2 __attribute__((noinline)) static void test_leaves(const Table& table, const std::byte* arena,
                                                              const KeyColumns& keys, PacketMask packets,
                                                              Scratch& scratch) {
    const size_t arrays = LeafLayout{1, Narrow ? kNarrowColumns : table.column_count}.answer(0);
    for (; packets != 0; packets = _blsr_u64(packets)) {
      const size_t packet = _tzcnt_u64(packets);
      const Ref ref = scratch.leaf[packet];
      const size_t rows = rows_of(ref);
      const size_t stride = opaque(rows * sizeof(uint32_t));
      const std::byte* const tags = opaque(arena + offset_of(ref));
      unsigned hits = test_rows<Narrow>(table, tags, stride, keys, packet, scratch);
      if constexpr (Tall)
        hits |= test_rows<Narrow>(table, tags + sizeof(__m256i), stride, keys, packet, scratch) << kLanes;
      scratch.offer_row(packet, hits, tags + arrays * stride, rows);
    }
  }

  WEIR_AVX2 static PacketMask keep(PacketMask packets, Scratch& scratch) {
    PacketMask unsure = 0;
    for (size_t at = 0, end = std::bit_width(packets); at < end; at += kLanes) {
      const __m256i offer = load8(scratch.offer + at);
      const __m256i best = load8(scratch.best + at);
      const __m256i hit = _mm256_andnot_si256(equals(offer, kNoResult), lanes_of(packets >> at));
      const __m256i better = hit & _mm256_cmpgt_epi32(levels_of(best), levels_of(offer));
      const __m256i level = hit & _mm256_cmpeq_epi32(levels_of(best), levels_of(offer));
      const __m256i take = better & equals(offer & spread(kResultPartial), 0);
      unsure |= PacketMask{top_bits(level | (better ^ take))} << at;
      store8(scratch.best + at, _mm256_blendv_epi8(best, offer, take));
      const __m256i takes[] = {_mm256_cvtepi32_epi64(_mm256_castsi256_si128(take)),
                               _mm256_cvtepi32_epi64(_mm256_extracti128_si256(take, 1))};
#pragma GCC unroll 2
      for (size_t half = 0; half < 2; ++half) {
        void* const kept = scratch.best_answer + at + 4 * half;
        store8(kept,
               _mm256_blendv_epi8(load8(kept), load8(scratch.offer_answer + at + 4 * half), takes[half]));
      }
    }
    return unsure;
  }

  WEIR_AVX2 static void locate(const Axis& axis, const uint32_t* words, PacketMask packets, uint32_t* out) {
    const KeySlice slice = axis.slices[0];
    const bool is_direct = axis.kind == Axis::Kind::Direct;
    const __m256i mask = spread(slice.mask());
    const __m256i shift = spread(slice.shift);
    const __m256i added = spread(is_direct ? axis.first_interval : SearchTree::flipped(0));
    alignas(32) int32_t numbers[kMaxBurst];
    auto* const target = is_direct ? reinterpret_cast<int32_t*>(out) : numbers;
#pragma GCC unroll 8
    for (unsigned at = 0; at < kMaxBurst; at += kLanes)
      store8(target + at, _mm256_add_epi32(_mm256_srlv_epi32(load8(words + at) & mask, shift), added));
    if (!is_direct) search(axis.tree, numbers, axis.first_interval, packets, out);
    const __m128i scale = _mm_cvtsi32_si128(std::countr_zero(axis.scale));
#pragma GCC unroll 8
    for (unsigned at = 0; at < kMaxBurst; at += kLanes)
      store8(out + at, _mm256_sll_epi32(load8(out + at), scale));
  }

  WEIR_AVX2_INLINE static void search(const SearchTree& tree, const int32_t* numbers, uint32_t first,
                                      PacketMask packets, uint32_t* out) {
    // Every packet takes the root, so it is quicker to compare each of its numbers with eight packets.
    __m256i below[kGroups];
#pragma GCC unroll 8
    for (__m256i& group : below) group = spread(tree.levels.size() == 1 ? first : 0);
    for (const int32_t* last = tree.levels[0][0].last; *last != INT32_MAX; ++last) {
#pragma GCC unroll 8
      for (unsigned group = 0; group < kGroups; ++group) {
        below[group] = _mm256_sub_epi32(
            below[group], _mm256_cmpgt_epi32(load8(numbers + group * kLanes), _mm256_set1_epi32(*last)));
      }
    }
#pragma GCC unroll 8
    for (unsigned group = 0; group < kGroups; ++group) store8(out + group * kLanes, below[group]);

    for (size_t level = 1; level < tree.levels.size(); ++level) {
      const SearchTree::Node* const nodes = tree.levels[level].data();
      const uint32_t added = level + 1 == tree.levels.size() ? first : 0;
      for (PacketMask left = packets; left != 0; left = _blsr_u64(left)) {
        const size_t packet = _tzcnt_u64(left);
        const int32_t* const lasts = nodes[out[packet]].last;
        const __m256i number = _mm256_set1_epi32(numbers[packet]);
        const __m256i passed = _mm256_packs_epi32(_mm256_cmpgt_epi32(number, load8(lasts)),
                                                  _mm256_cmpgt_epi32(number, load8(lasts + kLanes)));
        const auto twice =
            static_cast<unsigned>(std::popcount(static_cast<unsigned>(_mm256_movemask_epi8(passed))));
        out[packet] = out[packet] * SearchTree::kFanOut + twice / 2 + added;
      }
    }
  }

  template <unsigned Axes, unsigned Lines>
  WEIR_AVX2 static void intersect(const Pass& given, PacketMask packets, Scratch& scratch) {
    constexpr unsigned kParts = 2 * Lines;
    const Pass pass = given;
    for (; packets != 0; packets = _blsr_u64(packets)) {
      const size_t packet = _tzcnt_u64(packets);
      const BitRow& start = pass.is_first ? *pass.live : scratch.bits[packet];
      __m256i bits[kParts];
#pragma GCC unroll 4
      for (unsigned part = 0; part < kParts; ++part) bits[part] = load8(start.word + 4 * part);
#pragma GCC unroll 6
      for (unsigned axis = 0; axis < Axes; ++axis) {
        const uint64_t* const row = pass.row(axis, packet);
#pragma GCC unroll 4
        for (unsigned part = 0; part < kParts; ++part) bits[part] &= load8(row + 4 * part);
      }
      unsigned empty = 0;
#pragma GCC unroll 4
      for (unsigned part = 0; part < kParts; ++part) {
        store8(scratch.bits[packet].word + 4 * part, bits[part]);
        const __m256i is_zero = _mm256_cmpeq_epi64(bits[part], _mm256_setzero_si256());
        empty |= static_cast<unsigned>(_mm256_movemask_pd(_mm256_castsi256_pd(is_zero))) << 4 * part;
      }
      scratch.words_set[packet] = empty ^ ((1U << 4 * kParts) - 1);
    }
  }

  WEIR_AVX2 static void scan(const std::vector<ScanRow>& rows, const KeyColumns& keys, bool numbered,
                             uint32_t* out) {
#pragma GCC unroll 8
    for (unsigned at = 0; at < kMaxBurst; at += kLanes) store8(out + at, spread(kNoRule));
    const bool is_alone = rows.size() == 1;
    uint32_t number = 0;
    for (const ScanRow& row : rows) {
      if (is_alone || row.tests.empty() || any_passes(row.tests.front(), keys))
        scan_one(row, keys, numbered ? number : row.answer.rule(), out);
      ++number;
    }
  }

  WEIR_AVX2_INLINE static bool any_passes(const ScanRow::Test& test, const KeyColumns& keys) {
    const uint32_t* const column = keys.word[test.word];
    __m256i passed = _mm256_setzero_si256();
#pragma GCC unroll 8
    for (unsigned at = 0; at < kMaxBurst; at += kLanes)
      passed |= equals(load8(column + at) & spread(test.mask), test.value);
    return top_bits(passed) != 0;
  }

  WEIR_AVX2_INLINE static void scan_one(const ScanRow& row, const KeyColumns& keys, uint32_t mark,
                                        uint32_t* out) {
    __m256i wrong[kGroups];
#pragma GCC unroll 8
    for (__m256i& group : wrong) group = _mm256_setzero_si256();
    for (const ScanRow::Test& test : row.tests) {
      const uint32_t* const column = keys.word[test.word];
      const __m256i value = spread(test.value);
      const __m256i mask = spread(test.mask);
#pragma GCC unroll 8
      for (unsigned group = 0; group < kGroups; ++group)
        wrong[group] |= (load8(column + group * kLanes) ^ value) & mask;
    }
    if (row.has_range) {
#pragma GCC unroll 8
      for (unsigned group = 0; group < kGroups; ++group) {
        const __m256i ports = load8(keys.word[kWordPorts] + group * kLanes);
        wrong[group] |=
            _mm256_subs_epu16(spread(row.low), ports) | _mm256_subs_epu16(ports, spread(row.high));
      }
    }
#pragma GCC unroll 8
    for (unsigned group = 0; group < kGroups; ++group) {
      uint32_t* const at = out + group * kLanes;
      store8(at, _mm256_blendv_epi8(load8(at), spread(mark), equals(wrong[group], 0)));
    }
  }
};

WEIR_AVX2 void search_with_avx2(const View& view, const Query& query) {
  Search<Avx2Kernels>::run(view, query);
}

}  // namespace

void lookup_avx2(const View& view, const Query& query) noexcept { search_with_avx2(view, query); }

}  // namespace weir::engine
