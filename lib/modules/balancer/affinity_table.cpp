#include "weir/modules/balancer/affinity_table.h"

#include <atomic>

namespace weir::balance {

FlowEntry AffinityTable::peek(uint64_t hash, FlowTime now) const noexcept {
  for (const uint64_t& place : std::span(bucket(hash), kWays)) {
    const FlowEntry entry = load(&place);
    if (entry.bits >> FlowEntry::kTagShift == FlowEntry::tag_of(hash) && entry.is_live(now)) return entry;
  }
  return {};
}

void AffinityTable::sweep(FlowTime now, std::span<const uint8_t> is_gone,
                          std::span<uint64_t> counts) const noexcept {
  uint64_t* const end = entries() + buckets_ * kWays;
  for (uint64_t* place = entries(); place != end; ++place) {
    FlowEntry entry{__atomic_load_n(place, __ATOMIC_RELAXED)};
    if (entry.bits == 0) continue;
    if (entry.is_live(now) && is_gone[entry.backend()] == 0) {
      ++counts[entry.backend()];
    } else {
      // If the worker has written there since, its entry stays.
      std::atomic_ref(*place).compare_exchange_strong(entry.bits, 0, std::memory_order_relaxed);
    }
  }
}

}  // namespace weir::balance
