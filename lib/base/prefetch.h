// Unlike __builtin_prefetch, these survive in a function that does nothing else, which GCC would delete.
#pragma once

#include <cstddef>

namespace weir {

inline void prefetch(const void* address) noexcept { asm volatile("prefetcht0 (%0)" : : "r"(address)); }

// Also takes the line from other cores' caches. Processors that lack the instruction ignore it.
inline void prefetch_for_write(const void* address) noexcept {
  asm volatile("prefetchw (%0)" : : "r"(address));
}

// Calls `use` on each item, some items after it called `fetch` on it.
template <class Items, class Fetch, class Use>
void for_each_ahead(const Items& items, Fetch fetch, Use use) {
  constexpr size_t kAhead = 16;
  for (size_t i = 0; i < items.size() + kAhead; ++i) {
    if (i < items.size()) fetch(items[i]);
    if (i >= kAhead) use(items[i - kAhead]);
  }
}

}  // namespace weir
