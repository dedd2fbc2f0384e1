// The kernels for processors without AVX2: one packet and one row at a time.
#include "weir/cls/engine/search.h"

namespace weir::engine {
namespace {

bool halves_within(uint32_t word, uint32_t low, uint32_t high) {
  return word >> 16 >= low >> 16 && word >> 16 <= high >> 16 && (word & 0xffff) >= (low & 0xffff) &&
         (word & 0xffff) <= (high & 0xffff);
}

struct ScalarKernels {
  static void hash(const Table& table, const KeyColumns& keys, unsigned end, Scratch& scratch) {
    for (unsigned packet = 0; packet < end; ++packet) {
      const uint32_t hash = table.hash([&](unsigned word) { return keys.word[word][packet]; });
      scratch.slot[packet] = hash >> table.slot_shift;
      scratch.signature[packet] = std::countr_zero(table.signature(hash));
    }
  }

  static Probed probe(const Slot* slots, unsigned end, Scratch& scratch) {
    PacketMask visitors = 0;
    for (unsigned packet = 0; packet < end; ++packet) {
      const uint32_t filter = __atomic_load_n(&slots[scratch.slot[packet]].filter, __ATOMIC_RELAXED);
      if ((filter >> scratch.signature[packet] & 1) != 0 && (filter & kResultLevel) <= scratch.best[packet])
        visitors |= PacketMask{1} << packet;
    }
    // The caller loads the leaf of a forked slot itself.
    return {visitors, 0, visitors};
  }

  template <bool Narrow, bool Tall>
  static void test_leaves(const Table& table, const std::byte* arena, const KeyColumns& keys,
                          PacketMask packets, Scratch& scratch) {
    for (const unsigned packet : Bits(packets)) {
      const Ref ref = scratch.leaf[packet];
      const LeafLayout layout{rows_of(ref), table.column_count};
      const auto* const leaf = reinterpret_cast<const uint32_t*>(arena + offset_of(ref));
      uint32_t hits = 0;
      for (unsigned row = 0; row < layout.rows; ++row) {
        const uint32_t* const cell = leaf + row;
        uint32_t wrong = cell[layout.tags()] & scratch.tag[packet];
        for (unsigned column = 0; column < layout.columns; ++column) {
          wrong |= (keys.word[table.column_word[column]][packet] ^ cell[layout.values(column)]) &
                   cell[layout.masks(column)];
        }
        if (wrong == 0 &&
            halves_within(keys.word[kWordPorts][packet], cell[layout.lows()], cell[layout.highs()]))
          hits |= 1U << row;
      }
      scratch.offer_row(packet, hits, leaf + layout.answer(0), layout.rows);
    }
  }

  static PacketMask keep(PacketMask packets, Scratch& scratch) {
    return packets & ~packets_with(scratch.offer, kNoResult);
  }

  static void locate(const Axis& axis, const uint32_t* words, PacketMask packets, uint32_t* out) {
    const KeySlice slice = axis.slices[0];
    for (const unsigned packet : Bits(packets)) {
      const uint32_t number = (words[packet] & slice.mask()) >> slice.shift;
      uint32_t index = axis.kind == Axis::Kind::Direct ? number : 0;
      for (const std::vector<SearchTree::Node>& level : axis.tree.levels) {
        const auto below = std::ranges::count_if(
            level[index].last, [&](int32_t last) { return last < SearchTree::flipped(number); });
        index = index * SearchTree::kFanOut + static_cast<uint32_t>(below);
      }
      out[packet] = (axis.first_interval + index) * axis.scale;
    }
  }

  template <unsigned Axes, unsigned Lines>
  static void intersect(const Pass& pass, PacketMask packets, Scratch& scratch) {
    for (const unsigned packet : Bits(packets)) {
      constexpr unsigned kWords = Lines * kLineBits / 64;
      BitRow bits = pass.is_first ? *pass.live : scratch.bits[packet];
      for (unsigned axis = 0; axis < Axes; ++axis) {
        const uint64_t* const row = pass.row(axis, packet);
        for (unsigned word = 0; word < kWords; ++word) bits.word[word] &= row[word];
      }
      unsigned words_set = 0;
      for (unsigned word = 0; word < kWords; ++word) words_set |= (bits.word[word] != 0 ? 1U : 0U) << word;
      scratch.bits[packet] = bits;
      scratch.words_set[packet] = words_set;
    }
  }

  static void scan(const std::vector<ScanRow>& rows, const KeyColumns& keys, bool numbered, uint32_t* out) {
    std::fill_n(out, kMaxBurst, kNoRule);
    for (uint32_t number = 0; number < rows.size(); ++number) {
      const ScanRow& row = rows[number];
      for (unsigned packet = 0; packet < kMaxBurst; ++packet) {
        uint32_t wrong = 0;
        for (const ScanRow::Test& test : row.tests)
          wrong |= (keys.word[test.word][packet] ^ test.value) & test.mask;
        if (wrong == 0 && halves_within(keys.word[kWordPorts][packet], row.low, row.high))
          out[packet] = numbered ? number : row.answer.rule();
      }
    }
  }
};

}  // namespace

void lookup_scalar(const View& view, const Query& query) noexcept { Search<ScalarKernels>::run(view, query); }

}  // namespace weir::engine
