#pragma once

#include <list>
#include <vector>

#include "weir/cls/engine/chain.h"

namespace weir::engine {

// Keeps earlier versions of an index whole while the writer edits its chains: it puts a Fork in each edited
// slot, undoes the edits on abort, and frees what the readers have left. Writer thread only.
class Versions {
 public:
  explicit Versions(Arena& arena) : arena_(arena) {}

  void begin(Version version);
  void commit() noexcept;
  bool abort() noexcept;  // false if no transaction was open
  void reclaim(Version oldest_in_use, Version current) noexcept;
  size_t retired_bytes() const { return retired_bytes_; }

  // The slot's chain with every edit so far.
  Chain latest(uint32_t slot_offset) const {
    const Slot& slot = *arena_.at<Slot>(slot_offset);
    if ((slot.chain & kRefFork) == 0) return {slot.chain, slot.filter, 0};
    const Fork& fork = fork_at(slot.chain);
    return {fork.after, fork.filter_after, 0};
  }

  // Calls `change(Chain&)`, and keeps what it leaves there even if it throws.
  template <class Change>
  void edit(uint32_t slot_offset, unsigned columns, Change change) {
    if (!shared_) {
      Chain chain = latest(slot_offset);
      chain.fresh_leaves = Chain::kAllFresh;
      change(chain);
      *arena_.at<Slot>(slot_offset) = {chain.filter, chain.head};
      return;
    }
    const Ref ref = open_fork(slot_offset, columns);
    Chain chain{fork_at(ref).after, fork_at(ref).filter_after, fork_at(ref).fresh_leaves};
    try {
      change(chain);
    } catch (...) {
      store(ref, chain);
      throw;
    }
    store(ref, chain);
  }

  std::vector<LeafBlock>& replaced_leaves() { return open_.empty() ? never_used_ : open_.front().leaves; }

 private:
  // What one transaction leaves to be freed.
  struct Batch {
    Version version = 0;
    std::vector<Ref> forks;
    std::vector<LeafBlock> leaves;
    size_t bytes = 0;
    std::shared_ptr<const ZeroedBlock> arena;  // at the start, to notice that the arena moved
  };

  Fork& fork_at(Ref ref) const { return *arena_.at<Fork>(offset_of(ref)); }
  Ref open_fork(uint32_t slot_offset, unsigned columns);
  void store(Ref ref, const Chain& chain) noexcept;
  void bypass(Ref ref) noexcept;

  Arena& arena_;
  bool shared_ = false;
  // A batch passes through these in turn. They are lists, so that moving on never allocates.
  std::list<Batch> open_;
  std::list<Batch> committed_;  // readers before its version may still need its old leaves
  std::list<Batch> bypassed_;   // readers up to its version may still be reading its forks
  std::vector<LeafBlock> never_used_;
  size_t retired_bytes_ = 0;
};

}  // namespace weir::engine
