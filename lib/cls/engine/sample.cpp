#include "weir/cls/engine/sample.h"

#include <algorithm>
#include <numeric>

namespace weir::engine {
namespace {

template <class Visit>
void for_each_column(Sample& sample, Visit visit) {
  for (auto& column : sample.value) visit(column);
  for (auto& column : sample.mask) visit(column);
  visit(sample.columns);
  visit(sample.order);
  visit(sample.is_partial);
  visit(sample.stands_in);
}

}  // namespace

void Sample::add(const Pattern& pattern, Order rule_order) {
  for (unsigned word = 0; word < kKeyWords; ++word) {
    if (mask[word].empty()) {
      if (pattern.mask[word] == 0) continue;
      value[word].resize(size());
      mask[word].resize(size());
    }
    value[word].push_back(pattern.value[word]);
    mask[word].push_back(pattern.mask[word]);
  }
  columns.push_back(pattern.columns);
  order.push_back(rule_order);
  is_partial.push_back(pattern.partial ? 1 : 0);
  stands_in.push_back(pattern.stands_in ? 1 : 0);
}

void Sample::sort_by_order() {
  if (std::ranges::is_sorted(order)) return;
  std::vector<uint32_t> from(size());
  std::iota(from.begin(), from.end(), 0);
  std::ranges::stable_sort(from, {}, [&](uint32_t entry) { return order[entry]; });
  for_each_column(*this, [&](auto& column) {
    const auto before = column;
    for (size_t i = 0; i < column.size(); ++i) column[i] = before[from[i]];
  });
}

double Sample::vector_bits() const {
  double bits = 0;
  for (size_t i = 0; i < size(); ++i) {
    if (stands_in[i] == 0) {
      bits += 1 / share;
    } else if (i == 0 || order[i] != order[i - 1]) {
      bits += 1 / rule_share;
    }
  }
  return bits;
}

void Sample::filter(const std::vector<uint8_t>& keep) {
  for_each_column(*this, [&](auto& column) {
    size_t kept = 0;
    for (size_t i = 0; i < column.size(); ++i) {
      column[kept] = column[i];
      kept += keep[i] != 0 ? 1 : 0;
    }
    column.resize(kept);
  });
}

}  // namespace weir::engine
