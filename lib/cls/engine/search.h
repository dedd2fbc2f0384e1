// The lookup of a burst: through the hash tables, then the bit vectors, then the loose rules. Each step runs
// over all the packets that need it before the next begins, and hardly a branch depends on a packet, so the
// cache misses of a whole burst overlap. The steps themselves are a set of kernels for each kind of
// processor.
#pragma once

#include "weir/base/prefetch.h"
#include "weir/cls/engine/steps.h"
#include "weir/cls/engine/view.h"
#include "weir/packet/columns.h"
#include "weir/packet/field_bits.h"

namespace weir::engine {

// One worker's scratch space for one lookup, by packet.
struct alignas(64) Scratch {
  uint32_t tag[kMaxBurst];  // spread
  // The best hit so far, and the one that the last leaf or block offers. An answer means nothing beside
  // kNoResult.
  uint32_t best[kMaxBurst];
  uint32_t offer[kMaxBurst];
  const Answer* best_answer[kMaxBurst];
  const Answer* offer_answer[kMaxBurst];

  uint32_t slot[kMaxBurst];
  uint32_t signature[kMaxBurst];  // the number of its bit
  Ref leaf[kMaxBurst];
  uint32_t hits[kMaxBurst];  // among a leaf's rows

  BitRow bits[kMaxBurst];
  uint16_t words_set[kMaxBurst];  // those of `bits` that are not zero
  uint32_t place[kMostAxesInPass][kMaxBurst];
  uint32_t interval[kMostAxes][kMaxBurst];

  PacketMask packets;  // those of the query

  [[gnu::always_inline]] void make_offer(size_t packet, const Answer* answer) {
    offer_answer[packet] = answer;
    offer[packet] = answer->result;
  }
  // Offers the first of a leaf's rows that were hit, where `answers` are those of its `rows`.
  [[gnu::always_inline]] void offer_row(size_t packet, uint32_t rows_hit, const void* answers, size_t rows) {
    hits[packet] = rows_hit;
    // The cell behind the last answer is too short for one, and may end the leaf.
    const auto* const cell = static_cast<const uint32_t*>(answers) +
                             kAnswerCells * static_cast<size_t>(__builtin_ctz(rows_hit | 1U << rows));
    offer_answer[packet] = reinterpret_cast<const Answer*>(cell);
    offer[packet] = *cell;
  }
};

struct Probed {
  PacketMask visitors;  // whose slot could improve on their best
  PacketMask tall;      // whose leaf is not short
  PacketMask forked;
};

// The rows of a few axes in one block.
struct Pass {
  const uint64_t* words;
  const uint32_t (*place)[kMaxBurst];  // of each packet's row among those, by axis
  const BitRow* live;
  bool is_first;  // otherwise it goes on from Scratch::bits

  [[gnu::always_inline]] const uint64_t* row(size_t axis, size_t packet) const {
    return words + place[axis][packet];
  }
};

// Kernels has these static functions. Those that take `end` may leave out the packets from there on.
//
//   hash(table, keys, end, scratch)              fills `slot` and `signature`
//   probe(slots, end, scratch)                   fills `leaf`, and returns a Probed
//   test_leaves<Narrow, Tall>(table, arena, keys, packets, scratch)    calls offer_row
//   test_single_rows, if it has one              see single_rows.h
//   keep(packets, scratch)                       takes the offers that are plainly better, and returns the
//                                                packets whose offer is partial or level with their best
//   locate(axis, words, packets, out)            writes each packet's scaled interval on a narrow or direct
//                                                axis
//   intersect<Axes, Lines>(pass, packets, scratch)    fills `bits` and `words_set`
//   scan(rows, keys, numbered, out)              writes the last row that fits, as its rule or its number
template <class Kernels>
class Search {
 public:
  // Inlined, so that it is compiled for the caller's processor.
  [[gnu::always_inline]] static void run(const View& view, const Query& query) {
    const Remainder& remainder = *view.remainder;
    if (view.tables.empty() && remainder.vectors().empty()) {
      Kernels::scan(remainder.scan_rows(), query.keys, false, query.winners);
      return count(query, query.packets, remainder.scan_rows().empty() ? 0 : steps::kScan);
    }
    Search search(view, query);
    search.search_tables();
    for (const LiveVectors& some : remainder.vectors()) search.search_vectors(some);
    if (!remainder.scan_rows().empty()) search.search_loose(remainder.scan_rows());
    search.report(query.winners);
  }

 private:
  [[gnu::always_inline]] Search(const View& view, const Query& query)
      : view_(view), query_(query), arena_(view.arena->data()), end_(std::bit_width(query.packets)) {
    for (uint32_t& best : scratch_.best) best = kNoResult;
    scratch_.packets = query.packets;
  }

  [[gnu::always_inline]] static void count(const Query& query, PacketMask packets, size_t steps) {
    if (query.steps == nullptr) [[likely]]
      return;
    for (const unsigned packet : Bits(packets)) query.steps[packet] += steps;
  }

  [[gnu::always_inline]] void report(RuleId* __restrict winners) const {
    for (unsigned i = 0; i < kMaxBurst; ++i) winners[i] = scratch_.best[i] & kResultId;
  }

  // Returns the packets whose offer must be considered by itself.
  [[gnu::always_inline]] PacketMask keep(PacketMask packets) {
    const PacketMask unsure = Kernels::keep(packets, scratch_);
    count(query_, unsure, steps::kTie);
    return unsure;
  }

  // Takes the answer if it is better and holds. False if a later one from the same place still could.
  [[gnu::always_inline]] bool consider(unsigned packet, const Answer& answer) {
    if (scratch_.best[packet] != kNoResult && scratch_.best_answer[packet]->order <= answer.order)
      return true;
    if (answer.is_partial()) {
      count(query_, PacketMask{1} << packet, steps::kCheck);
      if (!query_.verifier.holds_in_order(answer.rule(), answer.order, packet)) return false;
    }
    scratch_.best[packet] = answer.result;
    scratch_.best_answer[packet] = &answer;
    return true;
  }

  // Each table is hashed a turn early, which gives the processor work while it waits for the leaves.
  [[gnu::always_inline]] void search_tables() {
    if (view_.tables.empty()) return;
    alignas(64) uint32_t tags[kMaxBurst];  // a copy, so that the compiler sees no overlap and uses vectors
    std::memcpy(tags, query_.keys.word[kWordTag], sizeof tags);
    for (uint32_t& tag : tags) tag = spread_tag(tag);
    std::memcpy(scratch_.tag, tags, sizeof tags);
    Kernels::hash(view_.tables.front(), query_.keys, end_, scratch_);
    for (const Table& table : view_.tables) {
      const Probed probed = probe(table);
      if (view_.is_large) fetch_leaves(probed.visitors);
      if (&table != &view_.tables.back()) Kernels::hash((&table)[1], query_.keys, end_, scratch_);
      count(query_, query_.packets, steps::kProbe);
      if (probed.visitors == 0) continue;
      const PacketMask singles = test_single_rows(table, probed.visitors);
      test_leaves<false>(table, probed.visitors & ~probed.tall & ~singles);
      test_leaves<true>(table, probed.visitors & probed.tall);
      for (const unsigned packet : Bits(keep(probed.visitors))) consider_leaf(packet);
    }
  }

  [[gnu::always_inline]] Probed probe(const Table& table) {
    const auto* const slots = reinterpret_cast<const Slot*>(arena_ + table.slots);
    Probed probed = Kernels::probe(slots, end_, scratch_);
    probed.visitors &= query_.packets;
    for (const unsigned packet : Bits(probed.forked & probed.visitors)) {
      const Ref leaf = resolve(arena_, __atomic_load_n(&slots[scratch_.slot[packet]].leaf, __ATOMIC_ACQUIRE),
                               view_.version);
      scratch_.leaf[packet] = leaf;
      probed.tall = (probed.tall & ~(PacketMask{1} << packet)) | PacketMask{(leaf & kRefTall) != 0} << packet;
    }
    return probed;
  }

  [[gnu::always_inline]] void fetch_leaves(PacketMask visitors) const {
    for (const unsigned packet : Bits(visitors)) {
      const Ref ref = scratch_.leaf[packet];
      // With two columns a row takes 40 bytes, and the answers begin 28 bytes a row in.
      const std::byte* const leaf = arena_ + offset_of(ref);
      prefetch(leaf);
      prefetch(leaf + rows_of(ref) * 16);
      prefetch(leaf + rows_of(ref) * 32);
    }
  }

  [[gnu::always_inline]] PacketMask test_single_rows(const Table& table, PacketMask packets) {
    if constexpr (requires { Kernels::test_single_rows; }) {
      if (!table.is_narrow) return 0;
      const PacketMask singles = Kernels::test_single_rows(arena_, query_.keys, packets, scratch_);
      count(query_, singles, steps::kShortLeaf);
      return singles;
    }
    return 0;
  }

  template <bool Tall>
  [[gnu::always_inline]] void test_leaves(const Table& table, PacketMask packets) {
    if (packets == 0) return;
    count(query_, packets, Tall ? steps::kTallLeaf : steps::kShortLeaf);
    if (table.is_narrow)
      return Kernels::template test_leaves<true, Tall>(table, arena_, query_.keys, packets, scratch_);
    Kernels::template test_leaves<false, Tall>(table, arena_, query_.keys, packets, scratch_);
  }

  [[gnu::always_inline]] void consider_leaf(unsigned packet) {
    const uint32_t hits = scratch_.hits[packet] & ((1U << rows_of(scratch_.leaf[packet])) - 1);
    const Answer* const answers = scratch_.offer_answer[packet] - std::countr_zero(hits);
    for (const unsigned row : Bits(hits)) {
      if (consider(packet, answers[row])) return;
    }
  }

  // The packets whose best could lose to this block.
  [[gnu::always_inline]] PacketMask open_to(const Block& block) const {
    const __m128i level = _mm_set1_epi32(static_cast<int>(block.answers.front().result >> kLevelShift));
    return ~packets_by_sign([&](unsigned at) {
      const __m128i best = _mm_load_si128(reinterpret_cast<const __m128i*>(scratch_.best + at));
      return _mm_cmpgt_epi32(level, _mm_srli_epi32(best, kLevelShift));
    });
  }

  [[gnu::always_inline]] void search_vectors(const LiveVectors& some) {
    const Vectors& vectors = *some.vectors;
    PacketMask open = query_.packets;
    if (!view_.tables.empty() || &some != view_.remainder->vectors().data())
      open &= open_to(vectors.blocks[0]);
    if (open == 0) return;
    count(query_, open, vectors.search_steps);
    for (size_t i = 0; i < vectors.axes.size(); ++i) locate(vectors.axes[i], open, scratch_.interval[i]);

    // The last axis tells least. Often it is the kind of packet, which a whole burst has in common.
    const size_t last = vectors.axes.size() - 1;
    const uint32_t(&on_last)[kMaxBurst] = scratch_.interval[last];
    const size_t own_axes =
        last != 0 && (open & ~packets_with(on_last, on_last[*Bits(open)])) == 0 ? last : last + 1;

    for (size_t index = 0; open != 0;) {
      const Block& block = vectors.blocks[index];
      const PacketMask hit = intersect(vectors, own_axes, block, some.live[index], open);
      PacketMask settled = hit;
      if (hit != 0) {
        offer_first_bits(block, hit);
        for (const unsigned packet : Bits(keep(hit))) {
          if (!consider_block(packet, block)) settled &= ~(PacketMask{1} << packet);
        }
      }
      if (++index == vectors.blocks.size()) return;
      open &= ~settled;
      if (!view_.tables.empty()) open &= open_to(vectors.blocks[index]);
    }
  }

  [[gnu::always_inline]] void locate(const Axis& axis, PacketMask packets, uint32_t* __restrict out) {
    if (axis.kind == Axis::Kind::Wide) return locate_wide(axis, packets, out);
    Kernels::locate(axis, query_.keys.word[axis.slices[0].word], packets, out);
  }

  [[gnu::always_inline]] FieldValue number_on(const Axis& axis, unsigned packet) const {
    const auto word = [&](const KeySlice& slice) { return uint64_t{query_.keys.word[slice.word][packet]}; };
    static_assert(all_fields([](const FieldInfo& info) {
      return info.slices[3].bits == 0 || std::ranges::count(info.slices, 32, &KeySlice::bits) == 4;
    }));
    if (const std::vector<KeySlice>& parts = axis.slices; parts.size() == 4) {
      return FieldValue{word(parts[0]) << 32 | word(parts[1])} << 64 | word(parts[2]) << 32 | word(parts[3]);
    }
    FieldValue number = 0;
    for (const KeySlice& slice : axis.slices)
      number = number << slice.bits | (word(slice) & slice.mask()) >> slice.shift;
    return number;
  }

  // For packets without the needed tag, any interval will do.
  [[gnu::always_inline]] void locate_wide(const Axis& axis, PacketMask packets, uint32_t* out) const {
    const __m128i needed = _mm_set1_epi32(static_cast<int>(axis.needed_tag));
    packets &= packets_by_sign([&](unsigned at) {
      const auto* const tags = reinterpret_cast<const __m128i*>(query_.keys.word[kWordTag] + at);
      return _mm_cmpeq_epi32(_mm_loadu_si128(tags) & needed, needed);
    });
    std::fill_n(out, kMaxBurst, 0);
    FieldValue numbers[kMaxBurst];
    for (const unsigned packet : Bits(packets)) numbers[packet] = number_on(axis, packet);
    // The last interval ends at the highest number, so it needs no test.
    const FieldValue* const lasts = axis.wide_lasts.data();
    for (auto left = static_cast<uint32_t>(axis.wide_lasts.size()); left > 1; left -= left / 2) {
      for (const unsigned packet : Bits(packets))
        out[packet] += left / 2 & -uint32_t{lasts[out[packet] + left / 2 - 1] < numbers[packet]};
    }
    const uint32_t first = axis.first_interval;
    const uint32_t scale = axis.scale;
    for (unsigned packet = 0; packet < kMaxBurst; ++packet) out[packet] = (out[packet] + first) * scale;
  }

  // Returns the packets that have a bit left. Of the axes behind `own_axes`, they all have the same row.
  [[gnu::always_inline]] PacketMask intersect(const Vectors& vectors, size_t own_axes, const Block& block,
                                              const BitRow& all_live, PacketMask packets) {
    BitRow live = all_live;
    const uint64_t* const words = reinterpret_cast<const uint64_t*>(vectors.rows.data()) + block.first_word;
    if (own_axes != vectors.axes.size()) {
      const uint32_t interval = scratch_.interval[own_axes][*Bits(packets)];
      BitRow shared;
      const uint64_t* const row = words + (block.row_of.empty() ? interval : block.row_of[interval]);
      std::memcpy(shared.word, row, kLineBits / 8);
      std::memcpy(shared.word + kLineBits / 64, row + (vectors.lines - 1) * kLineBits / 64, kLineBits / 8);
      for (unsigned i = 0; i < std::size(live.word); ++i) live.word[i] &= shared.word[i];
    }
    for (size_t first = 0; first < own_axes && packets != 0;) {
      const size_t axes = std::min<size_t>(own_axes - first, kMostAxesInPass);
      Pass pass{words, scratch_.interval + first, &live, first == 0};
      if (!block.row_of.empty()) {
        for (size_t axis = 0; axis < axes; ++axis) {
          for (const size_t packet : Bits(packets))
            scratch_.place[axis][packet] = block.row_of[pass.place[axis][packet]];
        }
        pass.place = scratch_.place;
      }
      count(query_, packets, axes * steps::kRow);
      kIntersect[vectors.lines - 1][axes - 1](pass, packets, scratch_);
      packets &= with_bits_left();
      first += axes;
    }
    return packets;
  }

  [[gnu::always_inline]] PacketMask with_bits_left() const {
    const auto empty = [&](unsigned at) {
      return _mm_cmpeq_epi16(_mm_load_si128(reinterpret_cast<const __m128i*>(scratch_.words_set + at)),
                             _mm_setzero_si128());
    };
    PacketMask none = 0;
#pragma GCC unroll 4
    for (unsigned at = 0; at < kMaxBurst; at += 16)
      none |= static_cast<PacketMask>(_mm_movemask_epi8(_mm_packs_epi16(empty(at), empty(at + 8)))) << at;
    return ~none;
  }

  [[gnu::always_inline]] void offer_first_bits(const Block& block, PacketMask packets) {
    const Answer* const answers = block.answers.data();
    const uint32_t* const results = block.results.data();
    const auto offer = [&](size_t packet) __attribute__((always_inline)) {
      const auto word = static_cast<unsigned>(__builtin_ctz(scratch_.words_set[packet]));
      const size_t bit = word * 64 + static_cast<unsigned>(__builtin_ctzll(scratch_.bits[packet].word[word]));
      scratch_.offer_answer[packet] = answers + bit;
      scratch_.offer[packet] = results[bit];
    };
    if (packets == ~PacketMask{0}) {
#pragma GCC unroll 8
      for (size_t packet = 0; packet < kMaxBurst; ++packet) offer(packet);
    } else {
      for (const size_t packet : Bits(packets)) offer(packet);
    }
  }

  // False if no member of the block holds.
  [[gnu::always_inline]] bool consider_block(unsigned packet, const Block& block) {
    for (const unsigned word : Bits(scratch_.words_set[packet])) {
      for (const unsigned bit : Bits(scratch_.bits[packet].word[word])) {
        if (consider(packet, block.answers[word * 64 + bit])) return true;
      }
    }
    return false;
  }

  [[gnu::always_inline]] void search_loose(const std::vector<ScanRow>& rows) {
    count(query_, query_.packets, steps::kScan);
    Kernels::scan(rows, query_.keys, true, scratch_.hits);
    const PacketMask hit = query_.packets & ~packets_with(scratch_.hits, kNoRule);
    if (hit == 0) return;
    for (const size_t packet : Bits(hit)) scratch_.make_offer(packet, &rows[scratch_.hits[packet]].answer);
    for (const unsigned packet : Bits(keep(hit))) consider(packet, *scratch_.offer_answer[packet]);
  }

  using Intersect = void (*)(const Pass&, PacketMask, Scratch&);
  template <unsigned Lines>
  static constexpr std::array<Intersect, kMostAxesInPass> kIntersectLines = {
      Kernels::template intersect<1, Lines>, Kernels::template intersect<2, Lines>,
      Kernels::template intersect<3, Lines>, Kernels::template intersect<4, Lines>,
      Kernels::template intersect<5, Lines>, Kernels::template intersect<6, Lines>};
  static constexpr std::array<std::array<Intersect, kMostAxesInPass>, 2> kIntersect = {kIntersectLines<1>,
                                                                                       kIntersectLines<2>};

  const View& view_;
  const Query& query_;
  const std::byte* const arena_;
  const unsigned end_;
  Scratch scratch_;
};

}  // namespace weir::engine
