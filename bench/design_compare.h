// What the parts of weir-bench design share: their rules, and how two variants are set against each other.
#pragma once

#include <cstdio>
#include <functional>

#include "bench/clash_workload.h"

namespace weir::bench {

// One five-tuple rule drops each of `dropped`, and all else is sent back. `port` is an entry of `ports`.
std::string design_rule_file(const std::vector<Flow>& dropped, std::string_view port);

struct TurnRate {
  double mpps = 0;
  bool took_all = false;  // of what a sender offered, so that it might have done more
};

struct DesignVariant {
  std::string name;
  std::function<TurnRate()> turn;  // throws Error if an answer is wrong
};

// Prints each comparison as it is made, and keeps them all for the JSON at the end.
class Comparisons {
 public:
  Comparisons(std::FILE* table, unsigned rounds);

  // Each round gives both a turn, and they alternate in going first. `setting` is what they have in common.
  void compare(std::string_view setting, const DesignVariant& chosen, const DesignVariant& other);
  void skip(std::string_view part, std::string_view cause);

  std::string json() const;

 private:
  std::FILE* table_;
  unsigned rounds_;
  std::vector<std::string> rows_;
  std::vector<std::string> skipped_;
};

// It starts the EAL, after which this process cannot compare on veth.
void compare_in_memory(Comparisons& comparisons, double turn_seconds);
void compare_on_veth(Comparisons& comparisons, double turn_seconds);

}  // namespace weir::bench
