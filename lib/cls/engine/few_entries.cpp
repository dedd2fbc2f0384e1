#include "weir/cls/engine/few_entries.h"

#include <algorithm>

namespace weir::engine {

void FewEntries::keep(std::span<const Entry> entries) {
  constexpr size_t kMostScanned = 16;
  outgrown_ =
      entries_.size() + entries.size() > kMostScanned ||
      std::any_of(entries.begin(), entries.end(), [](const Entry& entry) { return entry.pattern.partial; });
  if (outgrown_) return entries_.clear();
  for (const Entry& entry : entries) {
    const auto behind = std::find_if(entries_.begin(), entries_.end(),
                                     [&](const Entry& held) { return held.order < entry.order; });
    entries_.insert(behind, entry);
  }
}

// A rule's patterns all leave in one transaction.
void FewEntries::erase(std::span<const Entry> entries) {
  if (outgrown_) return;
  for (const Entry& entry : entries)
    std::erase_if(entries_,
                  [&](const Entry& held) { return held.id == entry.id && held.order == entry.order; });
}

std::vector<ScanRow> FewEntries::rows() const {
  std::vector<ScanRow> rows;
  for (const Entry& entry : entries_) {
    const Pattern& pattern = entry.pattern;
    const uint32_t fixed = pattern.value[kWordPorts];
    ScanRow& row = rows.emplace_back(
        ScanRow{.has_range = pattern.high != (fixed | ~pattern.mask[kWordPorts]) || pattern.low != fixed,
                .low = pattern.low,
                .high = pattern.high,
                .rule = entry.id});
    for (unsigned word = 0; word < kKeyWords; ++word) {
      if (pattern.mask[word] != 0) row.tests.push_back({word, pattern.value[word], pattern.mask[word]});
    }
  }
  return rows;
}

}  // namespace weir::engine
