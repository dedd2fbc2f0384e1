#include "bench/lookup/lookup_worst.h"

#include <fmt/format.h>

#include <algorithm>

#include "bench/lookup/lookup_summary.h"
#include "weir/base/text.h"
#include "weir/telemetry/report.h"

namespace weir::bench {
namespace {

constexpr size_t kMostRulesOfMiddleSet = 20'000;

void print_traces(std::FILE* out, const RuleSet& set, const TrialResult& result) {
  fmt::print(out, "{}: {} rules, {} tables and {} in bit vectors, at most {} steps{}{}\n", set.name,
             set.rules.size(), result.tables, result.vector_bits, result.bound,
             result.acl_note[0] != '\0' ? "; rte_acl: " : "", result.acl_note);
  for (unsigned i = 0; i < kTraces; ++i) {
    const TraceResult& trace = result.traces[i];
    fmt::print(out, "  {:<10}{:>9}{:>8.1f}{:>6}{:>10.1f}{:>6.0f}%", kTraceNames[i], trace.distinct_headers,
               trace.mean_steps, trace.most_steps, trace.weir_mpps, 100 * trace.weir_mpps / result.weir.mpps);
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
  row.add("vector_bits", result.vector_bits);
  row.add("bound_steps", result.bound);
  row.add("acl_note", result.acl_note);
  for (unsigned i = 0; i < kTraces; ++i) {
    const TraceResult& trace = result.traces[i];
    Report& out = row.object(kTraceNames[i]);
    out.add("distinct_headers", trace.distinct_headers);
    out.add("mean_steps", Decimal{trace.mean_steps});
    out.add("most_steps", trace.most_steps);
    out.add("weir_mpps", Decimal{trace.weir_mpps, 3});
    out.add("acl_mpps", trace.acl_mpps != 0 ? std::optional(Decimal{trace.acl_mpps, 3}) : std::nullopt);
  }
}

}  // namespace

std::vector<TrialResult> report_worst_cases(const std::vector<RuleSet>& sets, const TrialOptions& options,
                                            const HugePages& pages, bool json) {
  std::FILE* const table = json ? stderr : stdout;
  fmt::print(table, "  {:<10}{:>9}{:>8}{:>6}{:>10}{:>7}{:>9}{:>7}\n", "trace", "headers", "steps", "most",
             "weir M/s", "kept", "acl M/s", "ratio");
  Report report;
  Report& rows = report.list("sets");
  report.add("ipv6", options.ipv6);
  report.add("acl_huge_pages", pages.available());
  std::vector<double> rates, shares, ratios, middle_ratios, large_ratios;
  std::vector<TrialResult> results;
  for (const RuleSet& set : sets) {
    const TrialResult& result = results.emplace_back(run_trial(set, options, pages));
    print_traces(table, set, result);
    add_traces(rows.object(), set, result);
    const double weir = std::ranges::min(result.traces, {}, &TraceResult::weir_mpps).weir_mpps;
    const double acl = std::ranges::min(result.traces, {}, &TraceResult::acl_mpps).acl_mpps;
    rates.push_back(weir);
    shares.push_back(weir / result.weir.mpps);
    if (acl == 0) continue;
    ratios.push_back(weir / acl);
    (set.rules.size() <= kMostRulesOfMiddleSet ? middle_ratios : large_ratios).push_back(weir / acl);
  }

  fmt::print(table, "Each side on its own slowest trace:\n");
  Summary summary(table, report);
  summary.add("mpps", "M lookups/s", rates);
  summary.add("kept", "of the ordinary trace's rate", shares);
  summary.add("ratio", "times rte_acl", ratios, {.mean = 2.5});
  summary.add("ratio_to_10k", "times rte_acl, up to 10,000 rules", middle_ratios, {.worst = 1.5});
  summary.add("ratio_above_10k", "times rte_acl, on larger sets", large_ratios, {.worst = 1});
  summary.add_friendly_traces(sets, results, "ordinary_");
  if (json) fmt::print("{}", report.json());
  return results;
}

}  // namespace weir::bench
