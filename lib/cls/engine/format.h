// How hash tables lie in memory: the one thing that the writer and the lookups share.
//
// A few tables lie in one arena. Each is keyed on fewer bits than its rules fix, so one key may hold several
// rules. A slot leads to one leaf, which holds up to 16 rules column-wise, in winning order, and tests them
// in full. So keys that collide simply share a leaf, and a table costs a packet one slot and one leaf at
// most.
//
// Published leaves never change. To alter one the writer points its slot at a Fork, which gives each reader
// the leaf of the reader's own version, and takes the Fork out again once no reader needs the old one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "weir/base/keyed_hash.h"
#include "weir/cls/engine/pattern.h"

namespace weir::engine {

inline constexpr unsigned kLeafRows = 16;
inline constexpr unsigned kShortLeafRows = 8;  // as many as 256 bits hold
inline constexpr uint32_t kUnitBytes = 64;     // the arena hands out whole cache lines

// The arena offset of a leaf or a Fork, with its kind in the low bits. Zero is a leaf that matches nothing.
using Ref = uint32_t;
inline constexpr Ref kRefRows = 15;  // the number of rows, less one
inline constexpr Ref kRefTall = 8;   // so this bit is set in a leaf that is not short
inline constexpr Ref kRefFork = 16;

constexpr uint32_t offset_of(Ref ref) { return ref & ~(kUnitBytes - 1); }
constexpr unsigned rows_of(Ref ref) { return (ref & kRefRows) + 1; }

// A level is a rule's order cut down to seven bits, such that a lower level always means a lower order. It
// lets a lookup skip rules that cannot beat what it has.
inline constexpr unsigned kLevelShift = 25;
inline constexpr unsigned kLevels = 127;  // the one behind them is that of kNoResult

// A rule's result: level, partial flag and id.
inline constexpr uint32_t kResultPartial = 1U << 24;
inline constexpr uint32_t kResultId = 0xffffff;
inline constexpr uint32_t kResultLevel = ~0U << kLevelShift;
inline constexpr uint32_t kNoResult = kResultLevel | kNoRule;

// What a hit gives. The order is read only where the levels are equal.
struct [[gnu::packed, gnu::may_alias]] Answer {
  uint32_t result;
  Order order;

  RuleId rule() const { return result & kResultId; }
  bool is_partial() const { return (result & kResultPartial) != 0; }
};
inline constexpr unsigned kAnswerCells = sizeof(Answer) / sizeof(uint32_t);

// The filter lets a lookup skip a leaf without loading it. Its top bits are the leaf's best level, and its
// low 16 are a Bloom filter of the leaf's keys. It may overstate what the leaf holds, never understate it.
struct Slot {
  uint32_t filter;
  Ref leaf;
};
inline constexpr uint32_t kSignatureBits = 0xffff;

// Stands in a slot while readers of two versions need different leaves there.
struct Fork {
  Version version;  // readers from this version on take `after`
  Ref before;       // may be another Fork
  Ref after;
  // Readers never look at the members below.
  uint32_t slot;
  uint32_t filter_before;
  uint32_t filter_after;
  uint32_t unseen_units;  // the size of `after` if no reader has seen it, or zero
};
static_assert(sizeof(Fork) <= kUnitBytes);

// A leaf is 32-bit cells. First come arrays of one cell for each row: the tag bits that rule a packet out,
// the ranges' low ends, their high ends, and a value and a mask for each column. Then an Answer for each row,
// and kNoResult, which a packet finds in place of one if it hits none.
struct LeafLayout {
  unsigned rows;
  unsigned columns;

  constexpr unsigned tags() const { return 0; }
  constexpr unsigned lows() const { return rows; }
  constexpr unsigned highs() const { return 2 * rows; }
  constexpr unsigned values(unsigned column) const { return (3 + 2 * column) * rows; }
  constexpr unsigned masks(unsigned column) const { return values(column) + rows; }
  constexpr unsigned answer(unsigned row) const { return values(columns) + row * kAnswerCells; }

  // A vector load takes whole vectors, and must not stray into a neighbour that is being written.
  constexpr unsigned units() const {
    const unsigned cells = std::max(answer(rows) + 1, masks(columns - 1) + kShortLeafRows);
    return (cells * 4 + kUnitBytes - 1) / kUnitBytes;
  }
};
inline constexpr unsigned kNarrowColumns = 2;  // no table has fewer
inline constexpr unsigned kMaxLeafUnits = LeafLayout{kLeafRows, kKeyWords}.units();

// A packet's tag bits beside their complement, so that one AND with a tag cell finds any that are wrong.
constexpr uint32_t spread_tag(uint32_t tag) { return tag << 16 | (~tag & 0xffff); }
constexpr uint32_t tag_cell(uint32_t value, uint32_t mask) { return (mask & ~value) << 16 | (mask & value); }

static_assert(kKeyWords <= ColumnHash::kMostWords);
inline constexpr ColumnHash::Factors kNoFactors{};

struct Table {
  ColumnHash hasher{kNoFactors, 0};  // Index gives it a secret
  uint32_t slots = 0;                // arena offset
  uint8_t slot_shift = 31;
  uint8_t hashed_count = 0;
  uint8_t column_count = 0;
  bool is_narrow = false;   // its columns are kWordSrc0 and kWordDst0
  uint8_t most_checks = 0;  // no leaf has ever had more partial rows
  uint8_t hashed_word[kKeyWords] = {};
  uint8_t column_word[kKeyWords] = {};
  uint32_t hashed_mask[kKeyWords] = {};

  template <class WordAt>
  uint32_t hash(WordAt word_at) const {
    return hasher.of_one(hashed_count, [&](unsigned i) { return word_at(hashed_word[i]) & hashed_mask[i]; });
  }
  uint32_t slot_offset(uint32_t hash) const { return slots + (hash >> slot_shift) * uint32_t{sizeof(Slot)}; }
  // From the four bits below those that chose the slot.
  uint32_t signature(uint32_t hash) const { return 1U << (hash >> (slot_shift - 4) & 15); }
};

// The leaf that a reader of `version` must take.
inline Ref resolve(const std::byte* arena, Ref ref, Version version) noexcept {
  while ((ref & kRefFork) != 0) [[unlikely]] {
    const auto* fork = reinterpret_cast<const Fork*>(arena + offset_of(ref));
    ref = fork->version <= version ? fork->after : __atomic_load_n(&fork->before, __ATOMIC_ACQUIRE);
  }
  return ref;
}

}  // namespace weir::engine
