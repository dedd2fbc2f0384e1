// Reading and rewriting the chains of one table. Writer thread only.
#pragma once

#include <optional>
#include <vector>

#include "weir/cls/engine/arena.h"

namespace weir::engine {

// One rule's cells, taken out of their columns.
struct Row {
  Row() {}  // NOLINT(modernize-use-equals-default): arrays of rows are scratch space, and not worth zeroing
  Row(const Table& table, const Entry& entry, uint32_t level);

  Order order;
  uint32_t cell[4 + 2 * kKeyWords];  // as in a leaf of one row: tag, low, high, values and masks, result
};

struct LeafBlock {
  uint32_t offset;
  uint32_t units;
};

// A chain as the writer sees it. Leaves that readers may hold are never written, but copied.
struct Chain {
  static constexpr uint32_t kAllFresh = 1U << 30;

  Ref head = 0;
  uint32_t filter = 0;
  uint32_t fresh_leaves = 0;  // how many at the head no reader has seen
};

class ChainEditor {
 public:
  // Leaves that drop out of a chain while readers may still hold them go to `retired`.
  ChainEditor(Arena& arena, const Table& table, std::vector<LeafBlock>& retired)
      : arena_(arena), table_(table), retired_(retired) {}

  // A row's place in a chain.
  struct Place {
    Ref leaf;
    unsigned leaves_before;
    unsigned row;
  };
  std::optional<Place> find(Ref head, const Row& row) const;

  // If one of these throws, the chain is as it was.
  void insert(Chain& chain, const Row& row, uint32_t hash);
  void erase(Chain& chain, Place place);

  // Both stop counting at `limit`.
  unsigned count_rows(Ref head, unsigned limit) const;
  unsigned count_rows_of_key(Ref head, uint32_t hash, unsigned limit) const;

  void release_fresh(const Chain& chain) noexcept;

 private:
  struct Window;
  void edit_one_leaf(Chain& chain, Place place, const Row* inserted);
  void edit_two_leaves(Chain& chain, Place place, const Row* inserted);
  void prepare_splice(Chain& chain, Place place);
  void splice(Chain& chain, Place place, unsigned old_leaves, Ref first_made, unsigned made_leaves) noexcept;
  void unpack(Ref ref, Window& window) const;
  void pack(Ref ref, const Row* const* rows, Ref next) const;
  void link(Ref ref, Ref next) const;
  uint32_t hash_of(const uint32_t* cells, unsigned stride) const;

  LeafLayout layout(Ref ref) const { return {rows_of(ref), table_.column_count}; }
  uint32_t* cells(Ref ref) const { return arena_.at<uint32_t>(offset_of(ref)); }
  Ref next_of(Ref ref) const { return (ref & kRefMore) != 0 ? cells(ref)[layout(ref).next()] : 0; }
  Order order_at(Ref ref, unsigned row) const {
    return load_unaligned<Order>(cells(ref) + layout(ref).orders() + 2 * row);
  }
  uint32_t level_of(Ref ref) const { return cells(ref)[layout(ref).results()] & kResultLevel; }

  Arena& arena_;
  const Table& table_;
  std::vector<LeafBlock>& retired_;
};

}  // namespace weir::engine
