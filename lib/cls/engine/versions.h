#pragma once

#include <list>
#include <vector>

#include "weir/cls/engine/arena.h"

namespace weir::engine {

// Keeps earlier versions of an index whole while the writer edits its leaves: it puts a Fork in each edited
// slot, undoes the edits on abort, and frees what the readers have left. Writer thread only.
class Versions {
 public:
  explicit Versions(Arena& arena) : arena_(arena) {}

  void begin(Version version);
  void commit() noexcept;
  bool abort() noexcept;  // false if no transaction was open
  void reclaim(Version oldest_in_use, Version current) noexcept;
  size_t retired_bytes() const { return retired_bytes_; }

  // The slot with every edit so far.
  Slot latest(uint32_t slot_offset) const {
    const Slot& slot = *arena_.at<Slot>(slot_offset);
    if ((slot.leaf & kRefFork) == 0) return slot;
    const Fork& fork = fork_at(slot.leaf);
    return {fork.filter_after, fork.after};
  }

  // Gives the slot a leaf that the caller has just made, or none, in a table of so many columns.
  void replace(uint32_t slot_offset, Slot made, unsigned columns);

  // Counts memory outside the arena that readers of earlier versions keep alive.
  void retire(size_t bytes) noexcept {
    if (!open_.empty()) open_.front().bytes += bytes;
  }

 private:
  struct LeafBlock {
    uint32_t offset;
    uint32_t units;
  };
  // What one transaction leaves to be freed.
  struct Batch {
    Version version = 0;
    std::vector<Ref> forks;
    std::vector<LeafBlock> leaves;
    size_t bytes = 0;
    std::shared_ptr<const ZeroedBlock> arena;  // at the start, to notice that the arena moved
  };

  Fork& fork_at(Ref ref) const { return *arena_.at<Fork>(offset_of(ref)); }
  Ref open_fork(uint32_t slot_offset);
  void bypass(Ref ref) noexcept;

  Arena& arena_;
  bool shared_ = false;
  // A batch passes through these in turn. They are lists, so that moving on never allocates.
  std::list<Batch> open_;
  std::list<Batch> committed_;  // readers before its version may still need its old leaves
  std::list<Batch> bypassed_;   // readers up to its version may still be reading its forks
  size_t retired_bytes_ = 0;
};

}  // namespace weir::engine
