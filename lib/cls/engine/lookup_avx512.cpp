// The kernels for AVX-512: 16 packets, or a whole leaf, at a time.
#include "weir/cls/engine/search.h"
#include "weir/cls/engine/single_rows.h"
#include "weir/cls/engine/slot_loads.h"

namespace weir::engine {
namespace {

constexpr unsigned kWideLanes = 16;
constexpr unsigned kQuarters = kMaxBurst / kWideLanes;
// With more than this it is quicker to take all 64 than to pick them out.
constexpr int kManyPackets = 40;
// GCC 12 warns of the undefined vector that its unmasked forms start from, so this stands in the masked ones.
constexpr __mmask16 kEveryLane = 0xffff;

WEIR_AVX512_INLINE __m512i load16(const void* from) { return _mm512_loadu_si512(from); }
WEIR_AVX512_INLINE void store16(void* to, __m512i value) { _mm512_storeu_si512(to, value); }
WEIR_AVX512_INLINE __m512i spread16(uint32_t value) { return _mm512_set1_epi32(static_cast<int>(value)); }
WEIR_AVX512_INLINE __m512i shift_down(__m512i value, __m512i bits) {
  return _mm512_maskz_srlv_epi32(kEveryLane, value, bits);
}

WEIR_AVX512_INLINE __m512i load_eight_slots(const Slot* slots, const uint32_t* at) {
  __m512 eight = _mm512_zextps128_ps512(load_slot_pair(slots[at[0]], slots[at[1]]));
  eight = _mm512_insertf32x4(eight, load_slot_pair(slots[at[2]], slots[at[3]]), 1);
  eight = _mm512_insertf32x4(eight, load_slot_pair(slots[at[4]], slots[at[5]]), 2);
  return _mm512_castps_si512(_mm512_insertf32x4(eight, load_slot_pair(slots[at[6]], slots[at[7]]), 3));
}

// A short leaf is read in 256 bits, so that no load reaches into a cache line behind it.
template <bool Tall>
struct LeafLanes {
  using Vector = __m256i;
  WEIR_AVX512_INLINE static Vector load(const void* from) {
    return _mm256_loadu_si256(static_cast<const Vector*>(from));
  }
  WEIR_AVX512_INLINE static Vector spread(uint32_t value) {
    return _mm256_set1_epi32(static_cast<int>(value));
  }
  WEIR_AVX512_INLINE static Vector excess(Vector a, Vector b) { return _mm256_subs_epu16(a, b); }
  WEIR_AVX512_INLINE static unsigned zeros(Vector value) { return _mm256_testn_epi32_mask(value, value); }
};
template <>
struct LeafLanes<true> {
  using Vector = __m512i;
  WEIR_AVX512_INLINE static Vector load(const void* from) { return load16(from); }
  WEIR_AVX512_INLINE static Vector spread(uint32_t value) { return spread16(value); }
  WEIR_AVX512_INLINE static Vector excess(Vector a, Vector b) { return _mm512_subs_epu16(a, b); }
  WEIR_AVX512_INLINE static unsigned zeros(Vector value) { return _mm512_testn_epi32_mask(value, value); }
};

// numbers[index] in each lane, of 2 to the `Depth` numbers.
template <unsigned Depth>
WEIR_AVX512_INLINE __m512i pick(const int32_t* numbers, __m512i index) {
  if constexpr (Depth <= 4) {
    return _mm512_maskz_permutexvar_epi32(kEveryLane, index, load16(numbers));
  } else if constexpr (Depth == 5) {
    return _mm512_permutex2var_epi32(load16(numbers), index, load16(numbers + kWideLanes));
  } else {
    constexpr unsigned kHalf = 1U << (Depth - 1);
    return _mm512_mask_blend_epi32(_mm512_test_epi32_mask(index, spread16(kHalf)),
                                   pick<Depth - 1>(numbers, index), pick<Depth - 1>(numbers + kHalf, index));
  }
}

// A binary search in every lane at once, from this depth of the heap down.
template <unsigned Depth>
WEIR_AVX512_INLINE void descend(const SearchTree& tree, const __m512i (&numbers)[kQuarters],
                                __m512i (&index)[kQuarters]) {
  if (Depth == tree.heap_depth) return;
  const int32_t* const middles = reinterpret_cast<const int32_t*>(tree.heap.data()) + (1U << Depth);
#pragma GCC unroll 4
  for (unsigned part = 0; part < kQuarters; ++part) {
    const __mmask16 above = _mm512_cmpgt_epi32_mask(numbers[part], pick<Depth>(middles, index[part]));
    const __m512i twice = _mm512_add_epi32(index[part], index[part]);
    index[part] = _mm512_mask_add_epi32(twice, above, twice, spread16(1));
  }
  if constexpr (2U << Depth < SearchTree::kMostInRegisters) descend<Depth + 1>(tree, numbers, index);
}

struct Avx512Kernels {
  static constexpr auto test_single_rows = offer_single_rows;

  WEIR_AVX512 static void hash(const Table& table, const KeyColumns& keys, unsigned /*end*/,
                               Scratch& scratch) {
    const uint32_t* words[kKeyWords];
    for (unsigned i = 0; i < table.hashed_count; ++i) words[i] = keys.word[table.hashed_word[i]];
    __m512i hashes[kQuarters];
    table.hasher.of_64(table.hashed_count, words, table.hashed_mask, hashes);
    const __m512i slot_shift = spread16(table.slot_shift);
    const __m512i signature_shift = spread16(table.slot_shift - 4);
#pragma GCC unroll 4
    for (unsigned part = 0; part < kQuarters; ++part) {
      store16(scratch.slot + part * kWideLanes, shift_down(hashes[part], slot_shift));
      store16(scratch.signature + part * kWideLanes,
              shift_down(hashes[part], signature_shift) & spread16(15));
    }
  }

  WEIR_AVX512 static Probed probe(const Slot* slots, unsigned end, Scratch& scratch) {
    const __m512i even = _mm512_set_epi32(30, 28, 26, 24, 22, 20, 18, 16, 14, 12, 10, 8, 6, 4, 2, 0);
    Probed probed{};
    for (size_t at = 0; at < end; at += kWideLanes) {
      const __m512i low = load_eight_slots(slots, scratch.slot + at);
      const __m512i high = load_eight_slots(slots, scratch.slot + at + 8);
      const __m512i filter = _mm512_permutex2var_epi32(low, even, high);
      const __m512i leaf = _mm512_permutex2var_epi32(low, even | spread16(1), high);
      store16(scratch.leaf + at, leaf);
      const __mmask16 has_key =
          _mm512_test_epi32_mask(shift_down(filter, load16(scratch.signature + at)), spread16(1));
      probed.visitors |= PacketMask{_mm512_mask_cmple_epu32_mask(has_key, filter & spread16(kResultLevel),
                                                                 load16(scratch.best + at))}
                         << at;
      probed.tall |= PacketMask{_mm512_test_epi32_mask(leaf, spread16(kRefTall))} << at;
      probed.forked |= PacketMask{_mm512_test_epi32_mask(leaf, spread16(kRefFork))} << at;
    }
    return probed;
  }

  // A function of its own, so that the loop has all the registers.
  template <bool Narrow, bool Tall>
  WEIR_AVX512 __attribute__((noinline)) static void test_leaves(const Table& table, const std::byte* arena,
                                                                const KeyColumns& keys, PacketMask packets,
                                                                Scratch& scratch) {
    using Lanes = LeafLanes<Tall>;
    const unsigned columns = Narrow ? kNarrowColumns : table.column_count;
    for (; packets != 0; packets = _blsr_u64(packets)) {
      const size_t packet = _tzcnt_u64(packets);
      const Ref ref = scratch.leaf[packet];
      const size_t rows = rows_of(ref);
      // Three bases and scaled strides reach every column without further arithmetic.
      const size_t stride = opaque(rows * sizeof(uint32_t));
      const std::byte* const tags = opaque(arena + offset_of(ref));
      const std::byte* const highs = opaque(tags + 2 * stride);
      const std::byte* column_at = opaque(highs + stride);

      // Saturating subtraction is zero just where a port is on the right side of its bound.
      const auto ports = Lanes::spread(keys.word[kWordPorts][packet]);
      auto wrong = (Lanes::load(tags) & Lanes::spread(scratch.tag[packet])) |
                   Lanes::excess(Lanes::load(tags + stride), ports) |
                   Lanes::excess(ports, Lanes::load(highs));
#pragma GCC unroll 2
      for (unsigned column = 0; column < columns; ++column, column_at += 2 * stride) {
        const unsigned word = Narrow ? kWordSrc0 + column : table.column_word[column];
        wrong |= (Lanes::spread(keys.word[word][packet]) ^ Lanes::load(column_at)) &
                 Lanes::load(column_at + stride);
      }
      scratch.offer_row(packet, Lanes::zeros(wrong), column_at, rows);
    }
  }

  WEIR_AVX512 static PacketMask keep(PacketMask packets, Scratch& scratch) {
    PacketMask unsure = 0;
#pragma GCC unroll 4
    for (size_t at = 0; at < kMaxBurst; at += kWideLanes) {
      const __m512i offer = load16(scratch.offer + at);
      const __m512i best = load16(scratch.best + at);
      const __m512i levels[] = {offer & spread16(kResultLevel), best & spread16(kResultLevel)};
      const __mmask16 hit =
          _mm512_mask_cmpneq_epi32_mask(static_cast<__mmask16>(packets >> at), offer, spread16(kNoResult));
      const __mmask16 in_reach = _mm512_mask_cmple_epu32_mask(hit, levels[0], levels[1]);
      const __mmask16 better = _mm512_mask_cmplt_epu32_mask(hit, levels[0], levels[1]);
      const __mmask16 take = _mm512_mask_testn_epi32_mask(better, offer, spread16(kResultPartial));
      unsure |= PacketMask{static_cast<uint16_t>(in_reach ^ take)} << at;
      store16(scratch.best + at, _mm512_mask_blend_epi32(take, best, offer));
#pragma GCC unroll 2
      for (size_t half = 0; half < kWideLanes; half += 8) {
        void* const kept = scratch.best_answer + at + half;
        store16(kept, _mm512_mask_blend_epi64(static_cast<__mmask8>(take >> half), load16(kept),
                                              load16(scratch.offer_answer + at + half)));
      }
    }
    return unsure;
  }

  WEIR_AVX512 static void locate(const Axis& axis, const uint32_t* words, PacketMask packets, uint32_t* out) {
    const KeySlice slice = axis.slices[0];
    __m512i index[kQuarters];
#pragma GCC unroll 4
    for (unsigned part = 0; part < kQuarters; ++part)
      index[part] =
          shift_down(load16(words + part * kWideLanes) & spread16(slice.mask()), spread16(slice.shift));
    if (axis.kind == Axis::Kind::Narrow) search(axis.tree, packets, index);
#pragma GCC unroll 4
    for (unsigned part = 0; part < kQuarters; ++part) {
      store16(
          out + part * kWideLanes,
          _mm512_maskz_sllv_epi32(kEveryLane, _mm512_add_epi32(index[part], spread16(axis.first_interval)),
                                  spread16(std::countr_zero(axis.scale))));
    }
  }

  // Turns numbers into their intervals.
  WEIR_AVX512_INLINE static void search(const SearchTree& tree, PacketMask packets,
                                        __m512i (&index)[kQuarters]) {
    __m512i wanted[kQuarters];
#pragma GCC unroll 4
    for (unsigned part = 0; part < kQuarters; ++part) {
      wanted[part] = index[part] ^ spread16(SearchTree::flipped(0));
      index[part] = _mm512_setzero_si512();
    }
    descend<0>(tree, wanted, index);

    for (size_t level = tree.levels_in_heap; level < tree.levels.size(); ++level) {
      const int32_t* const lasts = tree.levels[level].data()->last;
      alignas(64) int32_t numbers[kMaxBurst];
      alignas(64) uint32_t starts[kMaxBurst];
      alignas(64) __mmask16 passed[kMaxBurst];
#pragma GCC unroll 4
      for (unsigned part = 0; part < kQuarters; ++part) {
        index[part] = _mm512_maskz_slli_epi32(kEveryLane, index[part], 4);
        store16(numbers + part * kWideLanes, wanted[part]);
        store16(starts + part * kWideLanes, index[part]);
      }
      if (std::popcount(packets) > kManyPackets) {
#pragma GCC unroll 8
        for (size_t packet = 0; packet < kMaxBurst; ++packet)
          passed[packet] =
              _mm512_cmplt_epi32_mask(load16(lasts + starts[packet]), _mm512_set1_epi32(numbers[packet]));
      } else {
        std::fill_n(passed, kMaxBurst, 0);
        for (const size_t packet : Bits(packets))
          passed[packet] =
              _mm512_cmplt_epi32_mask(load16(lasts + starts[packet]), _mm512_set1_epi32(numbers[packet]));
      }
      // A node is sorted, so the bits that are set are the lowest.
#pragma GCC unroll 4
      for (unsigned part = 0; part < kQuarters; ++part) {
        const __m512i bits = _mm512_maskz_cvtepu16_epi32(
            kEveryLane, _mm256_load_si256(reinterpret_cast<const __m256i*>(passed + part * kWideLanes)));
        index[part] = _mm512_add_epi32(index[part], _mm512_sub_epi32(spread16(32), _mm512_lzcnt_epi32(bits)));
      }
    }
  }

  template <unsigned Axes, unsigned Lines>
  WEIR_AVX512 static void intersect(const Pass& given, PacketMask packets, Scratch& scratch) {
    const Pass pass = given;
    if (pass.is_first) return intersect_from<Axes, Lines, true>(pass, packets, scratch);
    intersect_from<Axes, Lines, false>(pass, packets, scratch);
  }

  template <unsigned Axes, unsigned Lines, bool IsFirst>
  WEIR_AVX512_INLINE static void intersect_from(const Pass& pass, PacketMask packets, Scratch& scratch) {
    const __m512i live[] = {load16(pass.live->word), load16(pass.live->word + 8)};
    if (IsFirst && packets == ~PacketMask{0}) {
#pragma GCC unroll 4
      for (size_t packet = 0; packet < kMaxBurst; ++packet)
        intersect_one<Axes, Lines, IsFirst>(pass, live, packet, scratch);
      return;
    }
    for (; packets != 0; packets = _blsr_u64(packets))
      intersect_one<Axes, Lines, IsFirst>(pass, live, _tzcnt_u64(packets), scratch);
  }

  template <unsigned Axes, unsigned Lines, bool IsFirst>
  WEIR_AVX512_INLINE static void intersect_one(const Pass& pass, const __m512i* live, size_t packet,
                                               Scratch& scratch) {
    uint64_t* const kept = scratch.bits[packet].word;
    __m512i bits[Lines];
#pragma GCC unroll 2
    for (unsigned line = 0; line < Lines; ++line) bits[line] = IsFirst ? live[line] : load16(kept + 8 * line);
#pragma GCC unroll 6
    for (unsigned axis = 0; axis < Axes; ++axis) {
      const uint64_t* const row = pass.row(axis, packet);
#pragma GCC unroll 2
      for (unsigned line = 0; line < Lines; ++line) bits[line] &= load16(row + 8 * line);
    }
    __mmask16 words = _mm512_test_epi64_mask(bits[0], bits[0]);
    store16(kept, bits[0]);
    if constexpr (Lines == 2) {
      words = _mm512_kunpackb(_mm512_test_epi64_mask(bits[1], bits[1]), words);
      store16(kept + 8, bits[1]);
    }
    scratch.words_set[packet] = words;
  }

  WEIR_AVX512_INLINE static bool any_passes(const ScanRow::Test& test, const KeyColumns& keys) {
    unsigned passed = 0;
#pragma GCC unroll 4
    for (unsigned part = 0; part < kQuarters; ++part) {
      passed |= _mm512_testn_epi32_mask(
          load16(keys.word[test.word] + part * kWideLanes) ^ spread16(test.value), spread16(test.mask));
    }
    return passed != 0;
  }

  WEIR_AVX512 static void scan(const std::vector<ScanRow>& rows, const KeyColumns& keys, bool numbered,
                               uint32_t* out) {
    __m512i marks[kQuarters];
#pragma GCC unroll 4
    for (__m512i& mark : marks) mark = spread16(kNoRule);
    uint32_t number = 0;
    const bool is_alone = rows.size() == 1;
    for (const ScanRow& row : rows) {
      const uint32_t place = number++;
      if (!is_alone && !row.tests.empty() && !any_passes(row.tests.front(), keys)) continue;
      __m512i wrong[kQuarters];
#pragma GCC unroll 4
      for (__m512i& part : wrong) part = _mm512_setzero_si512();
      for (const ScanRow::Test& test : row.tests) {
#pragma GCC unroll 4
        for (unsigned part = 0; part < kQuarters; ++part)
          wrong[part] |=
              (load16(keys.word[test.word] + part * kWideLanes) ^ spread16(test.value)) & spread16(test.mask);
      }
      if (row.has_range) {
#pragma GCC unroll 4
        for (unsigned part = 0; part < kQuarters; ++part) {
          const __m512i ports = load16(keys.word[kWordPorts] + part * kWideLanes);
          wrong[part] |=
              _mm512_subs_epu16(spread16(row.low), ports) | _mm512_subs_epu16(ports, spread16(row.high));
        }
      }
      const __m512i mark = spread16(numbered ? place : row.answer.rule());
#pragma GCC unroll 4
      for (unsigned part = 0; part < kQuarters; ++part)
        marks[part] =
            _mm512_mask_blend_epi32(_mm512_testn_epi32_mask(wrong[part], wrong[part]), marks[part], mark);
    }
#pragma GCC unroll 4
    for (unsigned part = 0; part < kQuarters; ++part) store16(out + part * kWideLanes, marks[part]);
  }
};

WEIR_AVX512 void search_with_avx512(const View& view, const Query& query) {
  Search<Avx512Kernels>::run(view, query);
}

}  // namespace

void lookup_avx512(const View& view, const Query& query) noexcept { search_with_avx512(view, query); }

}  // namespace weir::engine
