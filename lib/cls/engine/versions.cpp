#include "weir/cls/engine/versions.h"

#include <algorithm>

namespace weir::engine {
namespace {

uint32_t merge_filters(uint32_t one, uint32_t other) {
  if (one == 0 || other == 0) return one | other;
  return (std::min(one, other) & kResultLevel) | ((one | other) & kSignatureBits);
}

void point_slot(Slot& slot, Ref chain, uint32_t filter) {
  __atomic_store_n(&slot.chain, chain, __ATOMIC_RELEASE);
  __atomic_store_n(&slot.filter, filter, __ATOMIC_RELAXED);
}

}  // namespace

void Versions::begin(Version version) {
  open_.push_back({.version = version, .arena = arena_.block()});
  shared_ = true;
}

Ref Versions::open_fork(uint32_t slot_offset, unsigned columns) {
  Batch& batch = open_.front();
  const Slot before = *arena_.at<Slot>(slot_offset);
  if ((before.chain & kRefFork) != 0 && fork_at(before.chain).version == batch.version) return before.chain;

  if (batch.forks.size() == batch.forks.capacity()) batch.forks.reserve(2 * batch.forks.size() + 16);
  const Chain chain = latest(slot_offset);
  const Ref ref = arena_.allocate_fork() | kRefFork;
  fork_at(ref) = {.version = batch.version,
                  .before = before.chain,
                  .after = chain.head,
                  .slot = slot_offset,
                  .filter_before = before.filter,
                  .filter_after = chain.filter,
                  .fresh_leaves = 0,
                  .columns = columns};
  batch.forks.push_back(ref);
  point_slot(*arena_.at<Slot>(slot_offset), ref, before.filter);
  return ref;
}

void Versions::store(Ref ref, const Chain& chain) noexcept {
  Fork& fork = fork_at(ref);
  fork.after = chain.head;
  fork.filter_after = chain.filter;
  fork.fresh_leaves = chain.fresh_leaves;
  point_slot(*arena_.at<Slot>(fork.slot), ref, merge_filters(fork.filter_before, chain.filter));
}

void Versions::commit() noexcept {
  if (open_.empty()) return;
  Batch& batch = open_.front();
  batch.bytes = batch.forks.size() * kUnitBytes;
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
    const Table table{.column_count = static_cast<uint8_t>(fork.columns)};
    ChainEditor(arena_, table, batch.leaves).release_fresh({fork.after, 0, fork.fresh_leaves});
  }
  batch.leaves = {};
  batch.arena.reset();
  bypassed_.splice(bypassed_.end(), open_);
  return true;
}

// Links whatever points at the fork, the slot or a later fork, straight to the fork's new chain.
void Versions::bypass(Ref ref) noexcept {
  const Fork& fork = fork_at(ref);
  Slot& slot = *arena_.at<Slot>(fork.slot);
  if (slot.chain == ref) return point_slot(slot, fork.after, fork.filter_after);
  Fork* later = &fork_at(slot.chain);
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
