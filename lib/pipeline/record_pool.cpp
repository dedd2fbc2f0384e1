#include "weir/pipeline/record_pool.h"

#include <algorithm>

namespace weir {

void* RecordPool::allocate(size_t size) {
  if (size > kLargestPooled) return ::operator new(size);
  const size_t steps = (size + kStep - 1) / kStep;
  if (FreeBlock* const block = free_[steps]) {
    free_[steps] = block->next;
    weir::prefetch(block->next);
    return block;
  }
  if (slabs_.empty() || slab_used_ + steps * kStep > slabs_.back().size()) {
    constexpr size_t kFirstSlab = 4096;
    constexpr size_t kLargestSlab = size_t{2} << 20;
    slabs_.emplace_back(slabs_.empty() ? kFirstSlab : std::min(slabs_.back().size() * 8, kLargestSlab));
    slab_used_ = 0;
  }
  return slabs_.back().data() + std::exchange(slab_used_, slab_used_ + steps * kStep);
}

RuleRecord* RecordPool::make(const RuleSpec& spec, uint64_t sequence) {
  void* const memory = allocate(sizeof(RuleRecord) + spec.name.size() + spec.match.size());
  auto* const record = new (memory) RuleRecord{.order = Order{spec.priority} << kSequenceBits | sequence,
                                               .expires = spec.expires,
                                               .id = kNoRule,
                                               .line = spec.line,
                                               .match_size = static_cast<uint32_t>(spec.match.size()),
                                               .name_size = static_cast<uint8_t>(spec.name.size()),
                                               .origin = spec.origin,
                                               .unseen_by_stage = true,
                                               .superseded = false};
  char* const tail = reinterpret_cast<char*>(record + 1);
  spec.name.copy(tail, spec.name.size());
  spec.match.copy(tail + spec.name.size(), spec.match.size());
  return record;
}

void RecordPool::release(RuleRecord* record) noexcept {
  if (record == nullptr) return;
  const size_t size = sizeof(RuleRecord) + record->name_size + record->match_size;
  if (size > kLargestPooled) return ::operator delete(record);
  FreeBlock*& first = free_[(size + kStep - 1) / kStep];
  first = new (record) FreeBlock{first};
}

}  // namespace weir
