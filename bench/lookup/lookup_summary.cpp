#include "bench/lookup/lookup_summary.h"

#include <fmt/format.h>

#include "bench/measure.h"

namespace weir::bench {

void Summary::add(std::string_view key, std::string_view label, const std::vector<double>& values,
                  Targets targets) {
  if (values.empty()) return;
  const auto beside_target = [&](double value, double target) {
    if (target == 0) return fmt::format("{:.2f}", value);
    met_ = met_.value_or(true) && value >= target;
    return fmt::format("{:.2f} (target {}: {})", value, target, value >= target ? "met" : "missed");
  };
  const double mean = geometric_mean(values);
  const double worst = percentile(values, 0);
  fmt::print(table_, "  {}: {} by geometric mean, {} at worst\n", label, beside_target(mean, targets.mean),
             beside_target(worst, targets.worst));
  report_.add(fmt::format("mean_{}", key), Decimal{mean, 3});
  report_.add(fmt::format("worst_{}", key), Decimal{worst, 3});
}

void Summary::add_friendly_traces(const std::vector<RuleSet>& sets, const std::vector<TrialResult>& results,
                                  const std::string& prefix) {
  constexpr size_t kMostRulesOfSmallSet = 2000;
  std::vector<double> rates, ratios, small_ratios, miss_ratios;
  for (size_t i = 0; i < sets.size(); ++i) {
    const TrialResult& result = results[i];
    rates.push_back(result.weir.mpps);
    if (result.acl.mpps == 0) continue;
    ratios.push_back(result.weir.mpps / result.acl.mpps);
    if (sets[i].rules.size() <= kMostRulesOfSmallSet) small_ratios.push_back(ratios.back());
    miss_ratios.push_back(result.traces[1].weir_mpps / result.traces[1].acl_mpps);
  }
  fmt::print(table_, "On the ordinary trace:\n");
  add(prefix + "mpps", "M lookups/s", rates);
  add(prefix + "ratio", "times rte_acl", ratios, {.mean = 5, .worst = 2});
  add(prefix + "ratio_of_1k", "times rte_acl, on sets of 1,000 rules", small_ratios, {.mean = 2.5});
  add("ratio_with_misses", "times rte_acl, with half the headers random", miss_ratios);
  if (met_) report_.add("targets_met", *met_);
}

}  // namespace weir::bench
