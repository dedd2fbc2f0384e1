#include "bench/lookup/lookup_worst.h"

#include <fmt/format.h>

#include <algorithm>

#include "bench/measure.h"
#include "weir/base/text.h"
#include "weir/telemetry/report.h"

namespace weir::bench {
namespace {

constexpr std::string_view kTraceNames[kTraces] = {"ordinary", "longest", "scattered"};

void print_traces(std::FILE* out, const RuleSet& set, const TrialResult& result) {
  fmt::print(out, "{}: {} rules in {} tables{}{}\n", set.name, set.rules.size(), result.tables,
             result.acl_note[0] != '\0' ? "; rte_acl: " : "", result.acl_note);
  for (unsigned i = 0; i < kTraces; ++i) {
    const TraceResult& trace = result.traces[i];
    fmt::print(out, "  {:<10}{:>9}{:>8.1f}{:>6}{:>10.1f}{:>6.0f}%", kTraceNames[i], trace.distinct_headers,
               trace.mean_leaves, trace.most_leaves, trace.weir_mpps,
               100 * trace.weir_mpps / result.weir.mpps);
    if (trace.acl_mpps != 0)
      fmt::print(out, "{:>9.1f}{:>7.2f}", trace.acl_mpps, trace.weir_mpps / trace.acl_mpps);
    fmt::print(out, "\n");
  }
  std::fflush(out);
}

void add_traces(Report& row, const RuleSet& set, const TrialResult& result) {
  row.add("name", set.name);
  row.add("rules", set.rules.size());
  row.add("tables", result.tables);
  row.add("acl_note", result.acl_note);
  for (unsigned i = 0; i < kTraces; ++i) {
    const TraceResult& trace = result.traces[i];
    Report& out = row.object(kTraceNames[i]);
    out.add("distinct_headers", trace.distinct_headers);
    out.add("mean_leaves", Decimal{trace.mean_leaves});
    out.add("most_leaves", trace.most_leaves);
    out.add("weir_mpps", Decimal{trace.weir_mpps, 3});
    out.add("acl_mpps", trace.acl_mpps != 0 ? std::optional(Decimal{trace.acl_mpps, 3}) : std::nullopt);
  }
}

}  // namespace

void report_worst_cases(const std::vector<RuleSet>& sets, const TrialOptions& options, const HugePages& pages,
                        bool json) {
  std::FILE* const table = json ? stderr : stdout;
  fmt::print(table, "  {:<10}{:>9}{:>8}{:>6}{:>10}{:>7}{:>9}{:>7}\n", "trace", "headers", "leaves", "most",
             "weir M/s", "kept", "acl M/s", "ratio");
  Report report;
  Report& rows = report.list("sets");
  report.add("ipv6", options.ipv6);
  report.add("acl_huge_pages", pages.available());
  std::vector<double> rates, shares, ratios;
  for (const RuleSet& set : sets) {
    const TrialResult result = run_trial(set, options, pages);
    print_traces(table, set, result);
    add_traces(rows.object(), set, result);
    const TraceResult& slowest = *std::min_element(
        result.traces.begin(), result.traces.end(),
        [](const TraceResult& a, const TraceResult& b) { return a.weir_mpps < b.weir_mpps; });
    rates.push_back(slowest.weir_mpps);
    shares.push_back(slowest.weir_mpps / result.weir.mpps);
    if (slowest.acl_mpps != 0) ratios.push_back(slowest.weir_mpps / slowest.acl_mpps);
  }

  fmt::print(table, "On each set's slowest trace, by geometric mean and at worst:\n");

  const auto sum_up = [&](std::string_view key, std::string_view label, const std::vector<double>& values) {
    if (values.empty()) return;
    const double mean = geometric_mean(values);
    const double worst = percentile(values, 0);
    fmt::print(table, "{:>8.2f}{:>8.2f}  {}\n", mean, worst, label);
    report.add(fmt::format("mean_{}", key), Decimal{mean, 3});
    report.add(fmt::format("worst_{}", key), Decimal{worst, 3});
  };
  sum_up("mpps", "M lookups/s", rates);
  sum_up("kept", "of the ordinary trace's rate", shares);
  sum_up("ratio", "times rte_acl on that trace, which is not aimed at rte_acl", ratios);
  if (json) fmt::print("{}", report.json());
}

}  // namespace weir::bench
