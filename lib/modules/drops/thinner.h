#pragma once

#include <array>
#include <random>
#include <span>

#include "weir/modules/drops/record.h"

namespace weir::drops {

// Keeps a flood from filling the history. While a rule stays within its allowance, all its records are kept.
// Past it, first its busy sources and then all of them are sampled, by weight and so that totals stay exact.
// Belongs to one thread.
class Thinner {
 public:
  // Records at once, and then in each second.
  static constexpr double kRuleBurst = 2000;
  static constexpr double kRuleRate = 50;
  static constexpr double kTotalBurst = 20'000;
  static constexpr double kTotalRate = 250;

  explicit Thinner(uint64_t seed) : random_(seed) {}

  // Also merges records with the same key. `now` counts from any start.
  std::vector<Record> thin(std::vector<Record> records, std::chrono::duration<double> now);

 private:
  struct Allowance {
    size_t left(double now, double burst, double rate);

    double spent = 0;
    double at = 0;
  };

  // Moves about `most` of them to `out`.
  void sample(std::span<Record> records, size_t most, std::vector<Record>& out);

  std::mt19937_64 random_;
  std::array<Allowance, 4096> of_rules_;  // by hash
  Allowance of_all_;
};

}  // namespace weir::drops
