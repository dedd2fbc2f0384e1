#include "weir/modules/flowspec/receiver/ranking.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace weir::flowspec {

void Ranking::add(ByteView key, uint32_t& number) {
  numbers_.emplace(key, &number);
  new_.insert(key);
  has_wishes_ = has_wishes_ || number != 0;
}

void Ranking::remove(ByteView key) {
  const auto found = numbers_.find(key);
  if (found == numbers_.end()) return;
  *found->second = 0;
  numbers_.erase(found);
  new_.erase(key);
}

void Ranking::settle(const std::function<void(ByteView)>& moved) {
  if (std::exchange(has_wishes_, false)) drop_wishes_out_of_order();
  for (const ByteView key : std::exchange(new_, {})) {
    if (const auto found = numbers_.find(key); *found->second == 0) number_around(found, moved);
  }
}

void Ranking::drop_wishes_out_of_order() {
  uint32_t last = below_;
  for (const auto& [key, number] : numbers_) {
    if (*number > last && *number < above_) {
      last = *number;
    } else {
      *number = 0;
      new_.insert(key);
    }
  }
}

// Widens a window around the key until it has room, and spreads its keys evenly. A wider window must have
// wider gaps, so that it lasts for as many more keys as it has moved (Itai, Konheim and Rodeh, 1981).
void Ranking::number_around(Numbers::iterator key, const std::function<void(ByteView)>& moved) {
  const double mean_gap = static_cast<double>(above_ - below_) / static_cast<double>(numbers_.size() + 1);
  auto first = key;
  auto end = std::next(key);
  uint64_t count = 1;
  uint64_t low = 0;
  uint64_t high = 0;
  for (uint64_t widen = 0;; widen = count / 2 + 1) {
    for (uint64_t i = 0; first != numbers_.begin() && (i < widen || *std::prev(first)->second == 0);
         ++i, ++count)
      --first;
    for (uint64_t i = 0; end != numbers_.end() && (i < widen || *end->second == 0); ++i, ++count) ++end;
    low = first == numbers_.begin() ? below_ : *std::prev(first)->second;
    high = end == numbers_.end() ? above_ : *end->second;
    const double share = std::log2(count) / std::log2(numbers_.size() + 1);
    const uint64_t wanted = widen == 0 ? 1 : 2 + static_cast<uint64_t>(share * mean_gap / 2);
    if ((high - low) / (count + 1) >= wanted || count == numbers_.size()) break;
  }
  uint64_t step = (high - low) / (count + 1);
  // Routes often come in order, so the room at either end is spent slowly.
  if ((first == numbers_.begin()) != (end == numbers_.end())) {
    step = std::min<uint64_t>(step, std::max<uint64_t>((above_ - below_) >> 16, 1));
    if (first == numbers_.begin()) low = high - step * (count + 1);
  }
  for (; first != end; ++first) {
    low += step;
    if (std::exchange(*first->second, low) != low) moved(first->first);
  }
}

}  // namespace weir::flowspec
