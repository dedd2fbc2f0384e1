#include "weir/cls/engine/versions.h"

#include <algorithm>
#include <utility>

namespace weir::engine {
namespace {

uint32_t merge_filters(uint32_t one, uint32_t other) {
  if (one == 0 || other == 0) return one | other;
  return (std::min(one, other) & kResultLevel) | ((one | other) & kSignatureBits);
}

void point_slot(Slot& slot, Ref leaf, uint32_t filter) {
  __atomic_store_n(&slot.leaf, leaf, __ATOMIC_RELEASE);
  __atomic_store_n(&slot.filter, filter, __ATOMIC_RELAXED);
}

}  // namespace

void Versions::begin(Version version) {
  open_.push_back({.version = version, .arena = arena_.block()});
  shared_ = true;
}

Ref Versions::open_fork(uint32_t slot_offset) {
  Batch& batch = open_.front();
  const Slot before = *arena_.at<Slot>(slot_offset);
  if ((before.leaf & kRefFork) != 0 && fork_at(before.leaf).version == batch.version) return before.leaf;

  if (batch.forks.size() == batch.forks.capacity()) batch.forks.reserve(2 * batch.forks.size() + 16);
  const Slot now = latest(slot_offset);
  const Ref ref = arena_.allocate_fork() | kRefFork;
  fork_at(ref) = {.version = batch.version,
                  .before = before.leaf,
                  .after = now.leaf,
                  .slot = slot_offset,
                  .filter_before = before.filter,
                  .filter_after = now.filter,
                  .unseen_units = 0};
  batch.forks.push_back(ref);
  point_slot(*arena_.at<Slot>(slot_offset), ref, before.filter);
  return ref;
}

void Versions::replace(uint32_t slot_offset, Slot made, unsigned columns) {
  const auto units_of = [&](Ref leaf) { return leaf == 0 ? 0 : LeafLayout{rows_of(leaf), columns}.units(); };
  if (!shared_) {
    const Ref old = std::exchange(*arena_.at<Slot>(slot_offset), made).leaf;
    if (old != 0) arena_.release(offset_of(old), units_of(old));
    return;
  }
  const Ref ref = open_fork(slot_offset);
  Fork& fork = fork_at(ref);
  if (fork.unseen_units != 0) {
    arena_.release(offset_of(fork.after), fork.unseen_units);
  } else if (fork.after != 0) {
    open_.front().leaves.push_back({offset_of(fork.after), units_of(fork.after)});
  }
  fork.after = made.leaf;
  fork.filter_after = made.filter;
  fork.unseen_units = units_of(made.leaf);
  point_slot(*arena_.at<Slot>(slot_offset), ref, merge_filters(fork.filter_before, made.filter));
}

void Versions::commit() noexcept {
  if (open_.empty()) return;
  Batch& batch = open_.front();
  batch.bytes += batch.forks.size() * kUnitBytes;
  for (const LeafBlock& leaf : batch.leaves) batch.bytes += size_t{leaf.units} * kUnitBytes;
  if (batch.arena != arena_.block()) batch.bytes += batch.arena->size();
  batch.arena.reset();
  retired_bytes_ += batch.bytes;
  committed_.splice(committed_.end(), open_);
}

bool Versions::abort() noexcept {
  if (open_.empty()) return false;
  Batch& batch = open_.front();
  for (const Ref ref : batch.forks) {
    const Fork& fork = fork_at(ref);
    point_slot(*arena_.at<Slot>(fork.slot), fork.before, fork.filter_before);
    if (fork.unseen_units != 0) arena_.release(offset_of(fork.after), fork.unseen_units);
  }
  batch.leaves = {};
  batch.arena.reset();
  bypassed_.splice(bypassed_.end(), open_);
  return true;
}

// Links whatever points at the fork, the slot or a later fork, straight to the fork's new leaf.
void Versions::bypass(Ref ref) noexcept {
  const Fork& fork = fork_at(ref);
  Slot& slot = *arena_.at<Slot>(fork.slot);
  if (slot.leaf == ref) return point_slot(slot, fork.after, fork.filter_after);
  Fork* later = &fork_at(slot.leaf);
  while (later->before != ref) later = &fork_at(later->before);
  __atomic_store_n(&later->before, fork.after, __ATOMIC_RELEASE);
}

void Versions::reclaim(Version oldest_in_use, Version current) noexcept {
  while (!bypassed_.empty() && bypassed_.front().version < oldest_in_use) {
    for (const Ref ref : bypassed_.front().forks) arena_.release_fork(offset_of(ref));
    bypassed_.pop_front();
  }
  while (!committed_.empty() && committed_.front().version <= oldest_in_use) {
    Batch& batch = committed_.front();
    // The workers' caches hold these lines, so each write would stall without the prefetch.
    for_each_ahead(
        batch.forks, [&](Ref ref) { prefetch_for_write(arena_.at<Slot>(fork_at(ref).slot)); },
        [&](Ref ref) { bypass(ref); });
    for_each_ahead(
        batch.leaves, [&](LeafBlock leaf) { prefetch_for_write(arena_.at<std::byte>(leaf.offset)); },
        [&](LeafBlock leaf) { arena_.release(leaf.offset, leaf.units); });
    retired_bytes_ -= batch.bytes;
    batch.leaves = {};
    batch.version = current;
    bypassed_.splice(bypassed_.end(), committed_, committed_.begin());
  }
}

}  // namespace weir::engine
