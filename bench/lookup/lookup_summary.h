#pragma once

#include "bench/lookup/lookup_trial.h"
#include "weir/telemetry/report.h"

namespace weir::bench {

// The least that a figure should be, by geometric mean and on the worst set. Zero is no target.
struct Targets {
  double mean = 0;
  double worst = 0;
};

// Sums figures up over the sets, for people and in a report.
class Summary {
 public:
  Summary(std::FILE* table, Report& report) : table_(table), report_(report) {}

  void add(std::string_view key, std::string_view label, const std::vector<double>& values,
           Targets targets = {});

  // The ordinary trace and the one with misses, under keys that begin with `prefix`. It comes last.
  void add_friendly_traces(const std::vector<RuleSet>& sets, const std::vector<TrialResult>& results,
                           const std::string& prefix);

 private:
  std::FILE* table_;
  Report& report_;
  std::optional<bool> met_;
};

}  // namespace weir::bench
