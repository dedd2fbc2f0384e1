// weir-bench clash: the three stage types against the number of rules, after "The CLASHoFIRES" (Netdev 1.1).
#include <fmt/core.h>
#include <unistd.h>

#include "bench/commands.h"
#include "bench/gnuplot.h"
#include "bench/measure.h"
#include "bench/options.h"
#include "bench/pipeline/clash_chart.h"
#include "bench/pipeline/clash_workload.h"
#include "weir/base/text.h"
#include "weir/telemetry/report.h"

namespace weir::bench {
namespace {

// The share of the one-rule rate that a case must keep, or 0.
double clash_target(const MemoryResult& result) {
  if (result.rules == 1000 && result.hit == Hit::Last) return 0.8;
  return result.rules == kMostFlows && result.hit == Hit::Spread ? 0.66 : 0;
}

double gigabits(const MemoryResult& result) { return result.mpps * result.frame_size * 8 / 1000; }

void print_memory_results(std::FILE* out, const std::vector<MemoryResult>& results) {
  fmt::print(out, "{:<7}{:>6}{:>8}{:>8}{:>7}{:>8}{:>8}{:>10}{:>8}{:>7}\n", "type", "bytes", "rules", "match",
             "flows", "Mpps", "Gbit/s", "burst us", "p99 us", "kept");
  for (const MemoryResult& result : results) {
    const double target = clash_target(result);
    fmt::print(out, "{:<7}{:>6}{:>8}{:>8}{:>7}{:>8.1f}{:>8.0f}{:>10.2f}{:>8.2f}{:>6.0f}%{}\n", result.type,
               result.frame_size, result.rules, kHitNames[static_cast<unsigned>(result.hit)], result.flows,
               result.mpps, gigabits(result), result.burst_median_us, result.burst_p99_us, 100 * result.kept,
               target == 0 ? ""
                           : fmt::format("  target {:.0f}%: {}", 100 * target,
                                         result.kept >= target ? "met" : "missed"));
  }
  fmt::print(out, "\n");
  std::fflush(out);
}

void print_live_results(std::FILE* out, const std::vector<LiveResult>& results) {
  fmt::print(out, "{:<16}{:>7}{:>7}{:>14}{:>9}  limit\n", "on veth", "rules", "flows", "offered Mpps",
             "Mpps");
  for (const LiveResult& result : results) {
    fmt::print(out, "{:<16}{:>7}{:>7}{}\n", result.filter, result.rules, result.flows,
               !result.failure.empty()
                   ? "  " + result.failure
                   : fmt::format("{:>14.3f}{:>9.3f}  {}", result.offered_mpps, result.mpps,
                                 result.generator_is_limit ? "the generator" : "the receiver"));
  }
}

std::string clash_json(const std::vector<MemoryResult>& memory, const std::vector<LiveResult>& live) {
  Report report;
  bool met = true;
  Report& memory_rows = report.list("memory");
  for (const MemoryResult& result : memory) {
    Report& row = memory_rows.object();
    row.add("type", result.type);
    row.add("frame_bytes", result.frame_size);
    row.add("rules", result.rules);
    row.add("match", kHitNames[static_cast<unsigned>(result.hit)]);
    row.add("flows", result.flows);
    row.add("mpps", Decimal{result.mpps, 3});
    row.add("gbps", Decimal{gigabits(result), 1});
    row.add("burst_median_us", Decimal{result.burst_median_us, 3});
    row.add("burst_p99_us", Decimal{result.burst_p99_us, 3});
    row.add("kept", Decimal{result.kept, 3});
    const double target = clash_target(result);
    met &= result.kept >= target;
    if (target == 0) continue;
    row.add("target", Decimal{target});
    row.add("met", result.kept >= target);
  }
  Report& live_rows = report.list("live");
  for (const LiveResult& result : live) {
    Report& row = live_rows.object();
    row.add("filter", result.filter);
    row.add("rules", result.rules);
    row.add("flows", result.flows);
    if (!result.failure.empty()) {
      row.add("failure", result.failure);
      continue;
    }
    row.add("offered_mpps", Decimal{result.offered_mpps, 4});
    row.add("mpps", Decimal{result.mpps, 4});
    row.add("generator_is_limit", result.generator_is_limit);
  }
  report.add("targets_met", met);
  return report.json();
}

}  // namespace

int run_clash(int argc, char** argv) {
  namespace po = boost::program_options;
  std::vector<std::string> types;
  std::vector<size_t> rule_counts;
  unsigned rounds = 7;
  double seconds = 0.5;
  std::string chart;
  bool json = false;
  bool offline = false;
  po::options_description options("Usage: weir-bench clash [OPTIONS]");
  auto add = options.add_options();
  add("type", po::value(&types), "measure only this stage type in memory; may be repeated");
  add("rules", po::value(&rule_counts), "a number of rules to set beside one; may be repeated");
  add("rounds", po::value(&rounds)->default_value(rounds), "turns that each case gets in memory");
  add("seconds", po::value(&seconds)->default_value(seconds), "of traffic for each case on veth");
  add("no-live", po::bool_switch(&offline), "leave out the run on veth, which needs root");
  add("chart", po::value(&chart), "draw the results into this SVG file, with gnuplot");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (!chart.empty()) require_gnuplot();
  if (rounds == 0 || rounds > 1000) throw InputError("weir-bench: --rounds takes 1 to 1000");
  if (!(seconds >= 0.01 && seconds <= 60)) throw InputError("weir-bench: --seconds takes 0.01 to 60");
  for (const std::string& type : types) {
    if (std::count(std::begin(kClashTypes), std::end(kClashTypes), type) == 0)
      throw InputError("weir-bench: unknown stage type " + quote_for_message(type) +
                       suggest(type, kClashTypes));
  }
  if (rule_counts.empty()) rule_counts = {10, 100, 1000, 10'000, kMostFlows, 100'000};
  rule_counts.push_back(1);
  std::sort(rule_counts.begin(), rule_counts.end());
  rule_counts.erase(std::unique(rule_counts.begin(), rule_counts.end()), rule_counts.end());
  if (rule_counts[0] == 0 || rule_counts.back() > 1'000'000)
    throw InputError("weir-bench: --rules takes 1 to 1000000");

  std::FILE* const table = json ? stderr : stdout;
  pin_to_core(0);
  std::vector<MemoryResult> memory;
  for (const std::string_view type : kClashTypes) {
    if (!types.empty() && std::count(types.begin(), types.end(), type) == 0) continue;
    const std::vector<MemoryResult> results = time_in_memory(type, rule_counts, rounds);
    print_memory_results(table, results);
    memory.insert(memory.end(), results.begin(), results.end());
  }
  std::vector<LiveResult> live;
  if (!offline && geteuid() != 0) {
    fmt::print(stderr, "The run on veth is left out: it needs root, to make network namespaces.\n");
  } else if (!offline) {
    live = time_on_veth(seconds);
    print_live_results(table, live);
  }

  if (json) fmt::print("{}", clash_json(memory, live));
  if (!chart.empty()) draw_clash_chart(chart, memory, live);
  return 0;
}

}  // namespace weir::bench
