#pragma once

#include <vector>

#include "weir/cls/engine/format.h"

namespace weir::engine {

// A check costs several leaves, and bit vectors would spare it to a pattern that stands in. So a leaf takes
// such a pattern only while it has fewer partial rows than this.
inline constexpr unsigned kMostChecksInLeaf = 2;

// An index of up to this many entries stays in a core's own cache.
inline constexpr size_t kCachedEntries = 16384;

// The words that make a leaf of the smallest size.
inline constexpr WordSet kNarrowWords = 1U << kWordSrc0 | 1U << kWordDst0;

inline constexpr size_t kMostSlots = size_t{1} << 26;

struct TablePlan {
  KeyMask hashed{};
  WordSet columns = 0;
  size_t slots = 0;  // from slots_for
  ColumnHash hasher;
};

// Enough that few keys share a slot, least of all those that would fill a leaf by themselves.
constexpr size_t slots_for(size_t keys, size_t rows) {
  constexpr size_t kFewestSlots = 16;
  return std::bit_ceil(std::clamp(std::max(2 * keys, rows), kFewestSlots, kMostSlots));
}

// Which tables an index starts with. It affects only speed: what they do not take goes to bit vectors.
struct Plan {
  std::vector<TablePlan> tables;
  std::vector<Order> level_starts;  // rising; fewer than kLevels
  size_t entries = 0;
  bool takes_checks = false;  // whether the tables take partial patterns that stand in
};

}  // namespace weir::engine
