// Reading and rewriting the leaves of one table. Writer thread only.
#pragma once

#include <optional>

#include "weir/cls/engine/arena.h"

namespace weir::engine {

// One rule's cells, taken out of their columns.
struct Row {
  Row(const Table& table, const Pattern& pattern, Answer of_rule);

  Answer answer;
  uint32_t cell[3 + 2 * kKeyWords];  // as in a leaf of one row: tag, low, high, values and masks
};

class LeafEditor {
 public:
  LeafEditor(Arena& arena, const Table& table) : arena_(arena), table_(table) {}

  static unsigned size(Ref leaf) { return leaf == 0 ? 0 : rows_of(leaf); }
  const Answer& answer(Ref leaf, unsigned row) const {
    return *reinterpret_cast<const Answer*>(cells(leaf) + layout(leaf).answer(row));
  }
  unsigned count_partial(Ref leaf) const;
  std::optional<unsigned> find(Ref leaf, const Row& row) const;

  // Each makes a new leaf, and leaves the old one as it is.
  Slot with(Slot slot, const Row& row, uint32_t hash);  // the leaf is not full
  Slot without(Slot slot, unsigned row);

 private:
  unsigned rows_before(Ref leaf, Order order) const;
  template <unsigned Width>
  Ref copy(Ref leaf, unsigned place, const Row* inserted);
  uint32_t hash_of(Ref leaf, unsigned row) const;

  LeafLayout layout(Ref leaf) const { return {rows_of(leaf), table_.column_count}; }
  uint32_t* cells(Ref leaf) const { return arena_.at<uint32_t>(offset_of(leaf)); }

  Arena& arena_;
  const Table& table_;
};

}  // namespace weir::engine
