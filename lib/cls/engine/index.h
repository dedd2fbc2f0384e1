#pragma once

#include <map>
#include <span>

#include "weir/cls/engine/leaf.h"
#include "weir/cls/engine/plan.h"
#include "weir/cls/engine/versions.h"
#include "weir/cls/engine/view.h"

namespace weir::engine {

// The tables of one plan with the entries in them, and the remainder that they do not take. Writer thread
// only; workers get Views.
//
// Until its first begin(), no reader knows of an index and it is edited in place. From then on every edit
// lies between begin() and commit() or abort(), and earlier Views do not see it.
class Index {
 public:
  explicit Index(Plan plan);

  void begin(Version version);
  void prefetch(std::span<const Entry> entries) const;  // for their insert or erase
  bool insert(const Entry& entry);                      // false if no table has room for it
  bool erase(const Entry& entry);                       // false if no table holds it
  void add_to_remainder(Product product, const StageRule& rule);
  void erase_from_remainder(const StageRule& rule);
  void settle();  // after the last edit, and before view
  View view(Version version) const;
  void commit() noexcept;
  void abort() noexcept;

  void reclaim(Version oldest_in_use, Version current) noexcept { versions_.reclaim(oldest_in_use, current); }
  size_t retired_bytes() const { return versions_.retired_bytes(); }

  // How far the entries have moved from the plan.
  struct Drift {
    size_t planned_entries = 0;
    size_t planned_steps = 0;
    size_t edits = 0;
    size_t remainder_edits = 0;
  };
  const Drift& drift() const { return drift_; }
  void set_edits(size_t edits) { drift_.edits = drift_.remainder_edits = edits; }
  void mark_built();
  bool has_thinned_table() const;  // one that may no longer be worth its probe

  size_t entries() const { return rows_ + remainder_->size(); }
  size_t used_bytes() const;
  StepBound bound() const;
  const Remainder& remainder() const { return *remainder_; }
  Remainder& remainder_to_fill() { return *remainder_; }  // only before the first view

  enum class Choice : uint8_t { WithChecks, SmallerHalf };
  // The answers in those tables, from the smallest up. It reads all their leaves.
  std::vector<Answer> answers_in(Choice tables) const;

 private:
  struct TableState {
    Table table;
    TablePlan plan;
    size_t rows = 0;
    size_t used_slots = 0;
    size_t planned_rows = 0;

    bool can_hold(const Pattern& pattern) const;
    uint32_t hash(const Pattern& pattern) const {
      return table.hash([&](unsigned word) { return pattern.value[word]; });
    }
    bool crowded() const { return used_slots * 4 > plan.slots * 3 && plan.slots < kMostSlots; }
  };

  TableState& add_table(const TablePlan& plan);
  TableState* add_table_for(const Pattern& pattern);
  bool insert_into(TableState& state, const Entry& entry);
  Answer answer_of(const Pattern& pattern, const StageRule& rule) const;
  Remainder& remainder_to_edit();

  Arena arena_;
  Versions versions_{arena_};
  std::array<Order, kLevels> level_starts_;
  std::vector<TableState> tables_;
  bool takes_checks_;
  size_t rows_ = 0;  // in all of them
  std::shared_ptr<Remainder> remainder_ = std::make_shared<Remainder>();
  Drift drift_;
  KeyMask bits_read_{};  // by any entry that was ever inserted

  // Once the remainder has outgrown this, a shape that keeps coming to it gets a table.
  size_t remainder_allowance_ = SIZE_MAX;
  std::map<KeyMask, size_t> shapes_without_table_;

  // As they were when the open transaction began.
  std::vector<TableState> tables_before_;
  std::shared_ptr<Remainder> remainder_before_;
  Drift drift_before_;
};

}  // namespace weir::engine
