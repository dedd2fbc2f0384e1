#pragma once

#include <vector>

#include "weir/base/keyed_hash.h"
#include "weir/cls/engine/plan.h"
#include "weir/cls/engine/sample.h"

namespace weir::engine {

// Estimates what a table would do: how many of the entries that are still unplaced it would take, and what it
// would cost a lookup. A cost, in cycles, mixes the mean for packets spread evenly over the rules with the
// longest path. For one thread.
class CostModel {
 public:
  struct Estimate {
    size_t taken = 0;
    size_t keys = 0;
    double cost = 0;
    double worth() const { return static_cast<double>(taken) / cost; }
  };

  // `level_starts` as in Plan.
  CostModel(const Sample& whole, const std::vector<Order>& level_starts);

  // Sets the entries to be placed, which are in winning order.
  void start(Sample entries);
  const Sample& unplaced() const { return unplaced_; }

  Estimate estimate(const KeyMask& hashed);

  // Takes the entries that such a table would hold out of the unplaced ones.
  TablePlan place(const KeyMask& hashed);

  // Of bit vectors for so many members like the entries that start was given.
  double vectors_cost(double bits) const;

 private:
  // What is known of one key.
  struct KeyLoad {
    uint32_t hash;
    uint8_t rows;
    uint8_t checks;
    uint8_t best_level;
  };

  void hash_unplaced(const KeyMask& hashed);
  bool take(KeyLoad& load, size_t entry) const;
  double leaf_cost(const KeyLoad& load) const;
  void level_unplaced();
  uint8_t level_of(Order order) const;

  ColumnHash hasher_;
  std::vector<Order> level_starts_;
  double cache_factor_;
  unsigned sampled_rows_;  // of a full leaf
  double axes_ = 0;        // in the vectors, weighted by what one costs on this processor
  Sample unplaced_;
  std::vector<uint8_t> levels_;   // of the unplaced
  std::vector<uint32_t> hashes_;  // of the unplaced; kUnfit for those that the table cannot hold
  std::vector<KeyLoad> loads_;

  // Made-up packets, one inside each of some entries.
  std::array<std::vector<uint32_t>, kKeyWords> packets_;
  std::vector<Order> packet_order_;    // of its entry
  std::vector<uint8_t> packet_level_;  // the best that the tables so far find for it
  std::vector<uint32_t> packet_hashes_;
};

}  // namespace weir::engine
