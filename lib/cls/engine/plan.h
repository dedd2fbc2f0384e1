#pragma once

#include <vector>

#include "weir/cls/engine/format.h"

namespace weir::engine {

// Once a key has this many rules, further ones go to later tables.
inline constexpr unsigned kRowsPerKey = 3 * kLeafRows;

// An index of up to this many entries stays in a core's own cache.
inline constexpr size_t kCachedEntries = 4096;

// The words that make a leaf of the smallest size.
inline constexpr WordSet kNarrowWords = 1U << kWordSrc0 | 1U << kWordDst0;

struct TablePlan {
  KeyMask hashed{};
  WordSet columns = 0;
  size_t keys = 0;  // how many to expect
};

// Which tables an index starts with. It affects only speed: any plan takes any rules.
struct Plan {
  std::vector<TablePlan> tables;
  std::vector<Order> level_starts;  // rising; fewer than kLevels
  size_t entries = 0;
};

}  // namespace weir::engine
