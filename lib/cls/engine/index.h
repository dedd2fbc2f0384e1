#pragma once

#include <span>

#include "weir/cls/engine/chain.h"
#include "weir/cls/engine/few_entries.h"
#include "weir/cls/engine/plan.h"
#include "weir/cls/engine/versions.h"
#include "weir/cls/engine/view.h"

namespace weir::engine {

// The tables of one plan, and the entries in them. Writer thread only; workers get Views.
//
// Until its first begin(), no reader knows of an index and it is edited in place. From then on every edit
// lies between begin() and commit() or abort(), and earlier Views do not see it.
class Index {
 public:
  explicit Index(Plan plan);

  void begin(Version version);
  void insert(std::span<const Entry> entries);
  void erase(std::span<const Entry> entries);  // each as it was inserted
  View view(Version version) const;
  void commit() noexcept;
  void abort() noexcept;

  void reclaim(Version oldest_in_use, Version current) noexcept { versions_.reclaim(oldest_in_use, current); }
  size_t retired_bytes() const { return versions_.retired_bytes(); }

  // How far the entries have moved from the plan.
  struct Drift {
    size_t entries = 0;
    size_t planned_entries = 0;
    size_t edits = 0;
    size_t overflows = 0;  // entries put under a key that was already full
    size_t added_tables = 0;
  };
  const Drift& drift() const { return drift_; }
  void mark_built() { drift_ = {.entries = drift_.entries, .planned_entries = drift_.entries}; }
  size_t used_bytes() const { return arena_.used_bytes(); }

 private:
  struct TableState {
    Table table;
    TablePlan plan;
    size_t rows = 0;
    size_t used_slots = 0;

    bool can_hold(const Pattern& pattern) const;
    uint32_t hash(const Pattern& pattern) const {
      return table.hash([&](unsigned word) { return pattern.value[word]; });
    }
    size_t slot_count() const { return size_t{1} << (32 - table.slot_shift); }
    bool crowded() const { return used_slots * 4 > slot_count() * 3; }
  };

  TableState& add_table(const TablePlan& plan);
  TableState& choose_table(const Pattern& pattern);
  TableState* add_table_for(const Pattern& pattern);
  unsigned rows_of_key(const TableState& state, uint32_t hash, unsigned limit);
  uint32_t level_of(Order order) const;
  void prefetch(std::span<const Entry> entries) const;
  void insert_one(const Entry& entry);
  void erase_one(const Entry& entry);
  ChainEditor editor(const TableState& state) { return {arena_, state.table, versions_.replaced_leaves()}; }

  Arena arena_;
  Versions versions_{arena_};
  std::array<Order, kLevels> level_starts_;
  std::vector<TableState> tables_;
  Drift drift_;
  FewEntries few_;
  KeyMask bits_read_{};                    // by any entry that was ever inserted
  std::vector<TableState> tables_before_;  // the open transaction
  Drift drift_before_;
  FewEntries few_before_;
};

}  // namespace weir::engine
