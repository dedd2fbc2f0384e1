#pragma once

#include <vector>

#include "weir/cls/engine/pattern.h"

namespace weir::engine {

// A copy of a stage's entries, or an even share of them, for the planner. It refers to nothing, so it may be
// handed to another thread.
struct Sample {
  static constexpr size_t kMostEntries = size_t{1} << 17;

  // Column-wise; a word that no entry uses has empty columns.
  std::array<std::vector<uint32_t>, kKeyWords> value;
  std::array<std::vector<uint32_t>, kKeyWords> mask;
  std::vector<WordSet> columns;
  std::vector<Order> order;
  std::vector<uint8_t> is_partial;
  std::vector<uint8_t> stands_in;
  double share = 1;       // of all the entries
  double rule_share = 1;  // of all the rules

  size_t size() const { return order.size(); }
  void add(const Pattern& pattern, Order rule_order);

  void sort_by_order();

  // How many bits all the entries that it stands for would take in bit vectors.
  double vector_bits() const;

  // Keeps the entries for which keep[i] is not zero.
  void filter(const std::vector<uint8_t>& keep);
};

}  // namespace weir::engine
