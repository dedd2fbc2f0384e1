#include "weir/cls/engine/sample.h"

namespace weir::engine {
namespace {

template <class T>
void filter_column(std::vector<T>& column, const std::vector<uint8_t>& keep) {
  size_t kept = 0;
  for (size_t i = 0; i < column.size(); ++i) {
    column[kept] = column[i];
    kept += keep[i] != 0 ? 1 : 0;
  }
  column.resize(kept);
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
  for (auto& column : value) filter_column(column, keep);
  for (auto& column : mask) filter_column(column, keep);
  filter_column(columns, keep);
  filter_column(order, keep);
  filter_column(is_partial, keep);
  filter_column(stands_in, keep);
}

}  // namespace weir::engine
