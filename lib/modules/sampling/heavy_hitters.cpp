#include "weir/modules/sampling/heavy_hitters.h"

#include <algorithm>

namespace weir::control {

void HeavyHitters::add(const Key& key, Traffic traffic) {
  entries_.try_emplace(key, Entry{{}, cut_}).first->second.seen += traffic;
  if (entries_.size() >= kCapacity) forget_lighter_half();
}

void HeavyHitters::forget_lighter_half() {
  const auto most_possible = [&](const auto& item) {
    return item.second.head_start + item.second.seen.*weight_;
  };
  std::vector<uint64_t> weights;
  weights.reserve(entries_.size());
  for (const auto& item : entries_) weights.push_back(most_possible(item));
  const auto middle = weights.begin() + kCapacity / 2;
  std::nth_element(weights.begin(), middle, weights.end());
  cut_ = *middle;
  std::erase_if(entries_, [&](const auto& item) { return most_possible(item) <= cut_; });
}

std::vector<std::pair<HeavyHitters::Key, Traffic>> HeavyHitters::heaviest(size_t most) const {
  std::vector<std::pair<Key, Traffic>> rows;
  rows.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) rows.emplace_back(key, entry.seen);
  std::stable_sort(rows.begin(), rows.end(), [&](const auto& left, const auto& right) {
    return left.second.*weight_ > right.second.*weight_;
  });
  rows.resize(std::min(most, rows.size()));
  return rows;
}

}  // namespace weir::control
