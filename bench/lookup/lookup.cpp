// weir-bench lookup: the engine beside rte_acl, on one core, with no cache.
#include <fmt/format.h>

#include "bench/commands.h"
#include "bench/gnuplot.h"
#include "bench/lookup/lookup_chart.h"
#include "bench/lookup/lookup_summary.h"
#include "bench/lookup/lookup_trial.h"
#include "bench/lookup/lookup_worst.h"
#include "bench/measure.h"
#include "bench/options.h"
#include "weir/base/text.h"
#include "weir/telemetry/report.h"

namespace weir::bench {
namespace {

constexpr size_t kAclMemory = size_t{4} << 30;

double megabytes(size_t bytes) { return static_cast<double>(bytes) / 1e6; }

void add_trial(Report& row, const RuleSet& set, const TrialResult& result) {
  const auto add_side = [&](const std::string& name, const TrialResult::Side& figures) {
    row.add(name + "_mpps", figures.mpps != 0 ? std::optional(Decimal{figures.mpps, 3}) : std::nullopt);
    if (figures.mpps == 0) return;
    row.add(name + "_build_seconds", Decimal{figures.build_seconds, 4});
    row.add(name + "_bytes", figures.table_bytes);
  };
  row.add("name", set.name);
  row.add("rules", set.rules.size());
  add_side("weir", result.weir);
  add_side("acl", result.acl);
  row.add("acl_note", result.acl_note);
}

void print_trial(std::FILE* out, const RuleSet& set, const TrialResult& result) {
  fmt::print(out, "{:<24}{:>8}{:>9.1f}{:>9.3f}{:>8.1f}", set.name, set.rules.size(), result.weir.mpps,
             result.weir.build_seconds, megabytes(result.weir.table_bytes));
  if (result.acl.mpps != 0) {
    fmt::print(out, "{:>9.1f}{:>9.3f}{:>8.1f}{:>7.2f}", result.acl.mpps, result.acl.build_seconds,
               megabytes(result.acl.table_bytes), result.weir.mpps / result.acl.mpps);
  }
  fmt::print(out, "  {}\n", result.acl_note);
  std::fflush(out);
}

std::vector<RuleSet> choose_rule_sets(const std::vector<std::string>& files, std::vector<size_t> sizes,
                                      uint64_t seed) {
  std::vector<RuleSet> sets;
  sets.reserve(files.size());
  for (const std::string& file : files) sets.push_back(load_whole_rule_set(file));
  if (files.empty() && sizes.empty()) sizes = {1000, 10000};
  for (const size_t size : sizes) {
    if (size == 0 || size > 10'000'000) throw InputError("weir-bench: --generate takes 1 to 10000000 rules");
    for (const RuleStyle style : {RuleStyle::AccessList, RuleStyle::Firewall, RuleStyle::Mixed}) {
      sets.push_back(generate_rule_set(style, size, seed));
    }
  }
  return sets;
}

}  // namespace

int run_lookup(int argc, char** argv) {
  namespace po = boost::program_options;
  TrialOptions trial;
  std::vector<std::string> files;
  std::vector<size_t> sizes;
  std::string chart;
  bool json = false;
  bool alone = false;
  po::options_description options("Usage: weir-bench lookup [OPTIONS] [RULES...]");
  auto add = options.add_options();
  add("rules", po::value(&files), "ClassBench files, gzipped or not; without any, sets are generated");
  add("generate", po::value(&sizes), "generate three sets of this many rules; may be repeated");
  add("seed", po::value(&trial.seed)->default_value(trial.seed), "for generated rules and for traces");
  add("ipv6", po::bool_switch(&trial.ipv6), "stretch the rules and traces to IPv6");
  add("worst", po::bool_switch(&trial.aimed), "also measure traffic aimed at the longest paths");
  add("rounds", po::value(&trial.rounds)->default_value(trial.rounds), "turns that each side gets");
  add("acl-limit", po::value(&trial.acl_build_limit)->default_value(trial.acl_build_limit),
      "seconds for a build of rte_acl");
  add("no-acl", po::bool_switch(&alone), "measure weir alone");
  add("chart", po::value(&chart), "draw the results into this SVG file, with gnuplot");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options, "rules")) return 0;
  if (!chart.empty()) require_gnuplot();
  if (trial.rounds == 0) throw InputError("weir-bench: --rounds must be at least 1");
  trial.with_acl = !alone;

  if (trial.aimed && files.empty() && sizes.empty()) sizes = {1000};  // the search takes seconds a set
  const std::vector<RuleSet> sets = choose_rule_sets(files, sizes, trial.seed);
  const HugePages pages(alone ? 0 : kAclMemory);
  if (!pages.available())
    fmt::print(stderr, "rte_acl gets no huge pages, and is slower for it. Run as root.\n");
  if (trial.aimed) {
    const std::vector<TrialResult> results = report_worst_cases(sets, trial, pages, json);
    if (!chart.empty()) draw_lookup_chart(chart, sets, results);
    return 0;
  }

  std::FILE* const table = json ? stderr : stdout;
  fmt::print(table, "{:<24}{:>8}{:>9}{:>9}{:>8}{:>9}{:>9}{:>8}{:>7}\n", "set", "rules", "weir M/s", "build s",
             "MB", "acl M/s", "build s", "MB", "ratio");
  Report report;
  Report& rows = report.list("sets");
  std::vector<TrialResult> results;
  for (const RuleSet& set : sets) {
    const TrialResult& result = results.emplace_back(run_trial(set, trial, pages));
    print_trial(table, set, result);
    add_trial(rows.object(), set, result);
  }

  report.add("ipv6", trial.ipv6);
  report.add("acl_huge_pages", pages.available());
  Summary(table, report).add_friendly_traces(sets, results, "");
  if (json) fmt::print("{}", report.json());
  if (!chart.empty()) draw_lookup_chart(chart, sets, results);
  return 0;
}

}  // namespace weir::bench
