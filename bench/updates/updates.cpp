// weir-bench updates: rule changes through the client library and the socket, while a worker looks packets
// up.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/lookup/lookup_aim.h"
#include "bench/measure.h"
#include "bench/options.h"
#include "bench/updates/updates_churn.h"
#include "bench/updates/updates_peers.h"
#include "bench/updates/updates_rig.h"
#include "weir/base/text.h"
#include "weir/control/state/saved.h"

namespace weir::bench {
namespace {

constexpr double kExactTargetRate = 2e6;
constexpr double kSetTargetRate = 1e6;
constexpr double kPacedRate = 1e6;
constexpr double kTargetBytesPerRule = 300;
constexpr std::string_view kUpdateParts[] = {"exact", "sets", "memory", "batch", "peers", "state"};

struct UpdateOptions {
  std::vector<std::string> files;
  std::vector<std::string> parts;
  std::vector<size_t> exact_sizes;
  bool state = false;
  size_t batch_rules = 1'000'000;
  size_t memory_updates = 20'000'000;
  double seconds = 0.4;
  unsigned rounds = 3;
  uint64_t seed = 1;

  bool wants(std::string_view part) const {
    return parts.empty() || std::find(parts.begin(), parts.end(), part) != parts.end();
  }
};

// Returns the updates a second. A `rate` of zero means flat out.
double churn_for(Churn& churn, UpdateRig& rig, double seconds, double rate) {
  const Stopwatch watch;
  double updates = 0;
  do {
    churn.commit_batch(rig.client());
    updates += kUpdatesPerBatch;
    if (rate != 0) sleep_seconds(updates / rate - watch.seconds());
  } while (watch.seconds() < seconds);
  return updates / watch.seconds();
}

void require_right_verdicts(const Churn& churn, UpdateRig& rig, std::span<const Header> trace) {
  const std::span<const Header> sample =
      trace.first(std::min(trace.size(), 200'000'000 / churn.installed() + 1));
  if (rig.verdicts(sample) != churn.expected_verdicts(sample))
    throw Error("a verdict differs from a linear search");
}

double bytes_per_rule(size_t resident_before, size_t rules) {
  return (static_cast<double>(resident_bytes()) - static_cast<double>(resident_before)) /
         static_cast<double>(rules);
}

std::vector<Header> trace_of_pool(const Churn& churn, uint64_t seed) {
  return make_trace(churn.pool(), std::clamp<size_t>(churn.pool().size(), 1 << 16, 1 << 20), seed);
}

// The trace is aimed at a fresh build of the whole pool, whose tables are like the rig's but for their
// secrets.
void measure_aimed(Churn& churn, UpdateRig& rig, std::span<const Header> ordinary,
                   const UpdateOptions& options, Figures& figures) {
  constexpr size_t kAimedHeaders = 1 << 16;
  const auto traces =
      aim_traces(EngineLookup(churn.pool(), false), ordinary.first(kAimedHeaders), options.seed);
  std::vector<double> rates;
  for (const std::span<const Header> trace : {ordinary, std::span(traces[0]), std::span(traces[1])}) {
    TraceFrames frames(trace);
    rates.push_back(rig.lookup_rate(frames, [&] { churn_for(churn, rig, options.seconds, kPacedRate); }));
  }
  figures.add({"aimed_mpps", "million packets a second of the slowest trace, during those",
               std::ranges::min(rates) / 1e6, 2});
}

// Figures that are compared take turns, so that a slow spell of the machine falls on both.
void measure_churn(Churn& churn, double target_rate, const UpdateOptions& options, Figures& figures) {
  const std::vector<Header> trace = trace_of_pool(churn, options.seed);
  TraceFrames frames(trace);
  const auto quiet_rate = [&](UpdateRig& rig) {
    return rig.lookup_rate(frames, [&] { sleep_seconds(options.seconds / 2); });
  };
  UpdateRig rig;
  const size_t empty = resident_bytes();
  churn.load(rig.client());
  UpdateRig::settle();
  quiet_rate(rig);
  // Below this size the figure is mostly what any stage costs.
  const bool large = churn.installed() >= 90'000;
  figures.add({"bytes_per_rule",
               "bytes a rule, with names and one worker's counters",
               bytes_per_rule(empty, churn.installed()),
               0,
               {},
               large ? std::optional(kTargetBytesPerRule) : std::nullopt});

  std::vector<double> quiet, paced, kept, flat_out;
  for (unsigned round = 0; round < options.rounds; ++round) {
    quiet.push_back(quiet_rate(rig));
    kept.push_back(rig.lookup_rate(frames, [&] {
      paced.push_back(churn_for(churn, rig, options.seconds, kPacedRate));
    }) / quiet.back());
  }
  rig.lookup_rate(frames, [&] {
    for (unsigned round = 0; round < options.rounds; ++round)
      flat_out.push_back(churn_for(churn, rig, options.seconds, 0));
  });
  // Updates take lines from the worker's cache, so this says much about their rate.
  figures.add({"round_trip_ns", "nanoseconds between the two cores and back", round_trip_nanoseconds()});
  require_right_verdicts(churn, rig, trace);
  const double sustained = std::accumulate(flat_out.begin(), flat_out.end(), 0.0) / options.rounds;
  figures.add({"updates_per_second", "updates a second, beside lookups", sustained, 0, target_rate});
  figures.add({"quiet_mpps", "million packets a second, with no updates", median(quiet) / 1e6, 2});
  // A writer that falls behind disturbs the worker less, which must not pass for a success.
  figures.add({"paced_updates_per_second", "updates a second, when paced to a million", median(paced), 0,
               0.98 * kPacedRate});
  figures.add({"lookups_kept", "of the quiet packet rate, during those", median(kept), 2, 0.8});
  measure_aimed(churn, rig, trace, options, figures);

  UpdateRig fresh;
  churn.load(fresh.client());
  UpdateRig::settle();
  quiet_rate(fresh);
  std::vector<double> worn;
  for (unsigned round = 0; round < options.rounds; ++round)
    worn.push_back(quiet_rate(rig) / quiet_rate(fresh));
  figures.add(
      {"lookups_after_churn", "of a fresh build's packet rate, after the churn", median(worn), 2, 0.8});

  const std::vector<double> times = rig.time_single_rules(2000);
  figures.add(
      {"latency_median_us", "microseconds for one rule to take effect, median", median(times) * 1e6, 1});
  figures.add({"latency_p99_us", "microseconds, 99th percentile", percentile(times, 0.99) * 1e6, 1});
}

void measure_exact(size_t size, const UpdateOptions& options, Figures& figures) {
  const std::vector<ClassBenchRule> pool = make_exact_rules(size + size / 4 + 1, options.seed);
  Churn churn(pool, size, true, options.seed);
  figures.begin("exact", size);
  measure_churn(churn, kExactTargetRate, options, figures);
}

// A turn ends only when all of it is saved, and is long enough to have its share of compactions.
void measure_saving(size_t size, state::Lasts lasts, const UpdateOptions& options, Figures& figures) {
  const std::vector<ClassBenchRule> pool = make_exact_rules(size + size / 4 + 1, options.seed);
  Churn plain_churn(pool, size, true, options.seed);
  Churn saving_churn(pool, size, true, options.seed);
  const std::vector<Header> trace = trace_of_pool(plain_churn, options.seed);
  TraceFrames frames(trace);
  UpdateRig plain;
  UpdateRig saving(lasts);
  plain_churn.load(plain.client());
  saving_churn.load(saving.client());
  saving.client().wait_until_saved();
  UpdateRig::settle();
  const auto turn = [&](Churn& churn, UpdateRig& rig) {
    double rate = 0;
    rig.lookup_rate(frames, [&] {
      const Stopwatch watch;
      const double updates = churn_for(churn, rig, 2.5 * options.seconds, 0) * watch.seconds();
      if (&rig == &saving) rig.client().wait_until_saved();
      rate = updates / watch.seconds();
    });
    return rate / options.rounds;
  };
  double without = 0;
  double with = 0;
  for (unsigned round = 0; round < options.rounds; ++round) {
    without += turn(plain_churn, plain);
    with += turn(saving_churn, saving);
  }
  require_right_verdicts(saving_churn, saving, trace);
  const Bytes journal = saving.saved_journal();
  if (state::read_state(journal, state::wall_time()).in_force.stages["edge"].rules.size() !=
      saving_churn.installed())
    throw Error("the journal does not hold the rules in force");
  figures.begin(lasts == state::Lasts::ForGood ? "state" : "run directory", size);
  figures.add({"updates_per_second", "updates a second without saving", without});
  figures.add({"saved_updates_per_second", "updates a second, all saved", with});
  figures.add({"saving_ratio", "of the rate without saving", with / without, 2, 0.8});
}

void measure_set(const RuleSet& set, const UpdateOptions& options, Figures& figures) {
  if (set.rules.size() < 2) throw InputError(set.name + ": a set needs two rules or more");
  Churn churn(set.rules, set.rules.size() - set.rules.size() / 50 - 1, false, options.seed);
  figures.begin(set.name, churn.installed());
  measure_churn(churn, kSetTargetRate, options, figures);
}

void measure_memory(const UpdateOptions& options, Figures& figures) {
  constexpr size_t kRules = 100'000;
  const std::vector<ClassBenchRule> pool = make_exact_rules(4 * kRules, options.seed);
  Churn churn(pool, kRules, true, options.seed);
  const std::vector<Header> trace = trace_of_pool(churn, options.seed);
  TraceFrames frames(trace);
  UpdateRig rig;
  const size_t empty = resident_bytes();
  churn.load(rig.client());
  const auto bytes_after = [&](size_t updates) {
    rig.lookup_rate(frames, [&] {
      for (size_t done = 0; done < updates; done += kUpdatesPerBatch) churn.commit_batch(rig.client());
    });
    UpdateRig::settle();
    return bytes_per_rule(empty, kRules);
  };
  figures.begin("memory", kRules);
  const size_t tenth = options.memory_updates / 10;
  const double early = bytes_after(tenth);
  const double late = bytes_after(options.memory_updates - tenth);
  require_right_verdicts(churn, rig, trace);
  figures.add({"early_bytes_per_rule", fmt::format("bytes a rule after {} updates", tenth), early});
  figures.add(
      {"late_bytes_per_rule", fmt::format("bytes a rule after {} updates", options.memory_updates), late});
  figures.add({"growth", "times the earlier figure", late / early, 2, {}, 1.1});
}

void measure_weirctl(const UpdateOptions& options, Figures& figures) {
  const std::vector<ClassBenchRule> rules = make_exact_rules(options.batch_rules, options.seed);
  const std::string lines = weirctl_lines(rules);
  const std::vector<Header> trace = make_trace(rules, std::min<size_t>(rules.size(), 1 << 20), options.seed);
  TraceFrames frames(trace);
  std::vector<double> times;
  double bytes = 0;
  for (unsigned round = 0; round < options.rounds; ++round) {
    UpdateRig rig;
    const size_t empty = resident_bytes();
    rig.lookup_rate(frames, [&] {
      times.push_back(Child({"weirctl", "--control", rig.socket(), "batch", "-"}, lines).wait());
    });
    const std::vector<Verdict> verdicts = rig.verdicts(trace);
    if (verdicts != std::vector(trace.size(), Verdict::Drop))
      throw Error("a rule of the batch is not in force");
    UpdateRig::settle();
    bytes = std::max(bytes, bytes_per_rule(empty, rules.size()));
  }
  const bool full_size = rules.size() == UpdateOptions().batch_rules;
  const auto target = [&](double most) { return full_size ? std::optional(most) : std::nullopt; };
  figures.begin("weirctl batch", rules.size());
  figures.add(
      {"seconds", "seconds from text to in force, on the writer's core", median(times), 2, {}, target(2)});
  figures.add({"rules_per_second", "rules a second", static_cast<double>(rules.size()) / median(times)});
  figures.add({"bytes_per_rule",
               "bytes a rule, with names and one worker's counters",
               bytes,
               0,
               {},
               target(kTargetBytesPerRule)});
}

void measure_peers(const UpdateOptions& options, Figures& figures) {
  const std::vector<ClassBenchRule> rules = make_exact_rules(20'000, options.seed);
  UpdateRig rig;
  const double seconds =
      Child({"weirctl", "--control", rig.socket(), "batch", "-"}, weirctl_lines(rules)).wait();
  std::vector<PeerResult> results = time_peers(rules);
  results.push_back({"weirctl batch", static_cast<double>(rules.size()) / seconds, "flower rules"});
  figures.begin("peers", rules.size());
  for (const PeerResult& result : results) {
    figures.add({result.name.substr(0, result.name.find_first_of(" -")) + "_rules_per_second",
                 fmt::format("rules a second from text by `{}`: {}", result.name, result.note),
                 result.rules_per_second != 0 ? std::optional(result.rules_per_second) : std::nullopt});
  }
}

void require_sane(const UpdateOptions& options) {
  for (const std::string& part : options.parts) {
    if (std::find(std::begin(kUpdateParts), std::end(kUpdateParts), part) != std::end(kUpdateParts)) continue;
    throw InputError("weir-bench: unknown part " + quote_for_message(part) + suggest(part, kUpdateParts));
  }
  const auto is_bad_size = [](size_t size) { return size == 0 || size > 5'000'000; };
  if (is_bad_size(options.batch_rules) ||
      std::any_of(options.exact_sizes.begin(), options.exact_sizes.end(), is_bad_size)) {
    throw InputError("weir-bench: --exact and --batch-rules take 1 to 5000000 rules");
  }
  if (options.memory_updates > 4'000'000'000)
    throw InputError("weir-bench: --memory-updates is at most 4000000000");
  if (options.rounds == 0 || options.rounds > 100 || !(options.seconds > 0 && options.seconds <= 60)) {
    throw InputError("weir-bench: --rounds takes 1 to 100, and --seconds more than 0 and at most 60");
  }
}

}  // namespace

int run_updates(int argc, char** argv) {
  namespace po = boost::program_options;
  UpdateOptions chosen;
  bool json = false;
  po::options_description options("Usage: weir-bench updates [OPTIONS] [RULES...]");
  auto add = options.add_options();
  add("rules", po::value(&chosen.files), "ClassBench files, gzipped or not; without any, sets are generated");
  add("only", po::value(&chosen.parts), "exact, sets, memory, batch, peers or state; may be repeated");
  add("state", po::bool_switch(&chosen.state), "the same as --only state: the rate with saving, in TMPDIR");
  add("exact", po::value(&chosen.exact_sizes), "how many exact rules; may be repeated (100000 and 1000000)");
  add("batch-rules", po::value(&chosen.batch_rules)->default_value(chosen.batch_rules), "for weirctl batch");
  add("memory-updates", po::value(&chosen.memory_updates)->default_value(chosen.memory_updates),
      "after which memory should be flat");
  add("seconds", po::value(&chosen.seconds)->default_value(chosen.seconds, "0.4"), "of churn in each turn");
  add("rounds", po::value(&chosen.rounds)->default_value(chosen.rounds), "turns for each figure");
  add("seed", po::value(&chosen.seed)->default_value(chosen.seed), "for rules, traces and churn");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options, "rules")) return 0;
  if (chosen.state) chosen.parts.emplace_back("state");
  require_sane(chosen);
  if (chosen.exact_sizes.empty()) chosen.exact_sizes = {100'000, 1'000'000};
  std::vector<RuleSet> sets(chosen.files.size());
  std::transform(chosen.files.begin(), chosen.files.end(), sets.begin(), load_rule_set);
  for (const RuleStyle style : {RuleStyle::AccessList, RuleStyle::Firewall, RuleStyle::Mixed}) {
    if (chosen.files.empty() && chosen.wants("sets"))
      sets.push_back(generate_rule_set(style, 100'000, chosen.seed));
  }

  std::FILE* const table = json ? stderr : stdout;
  Figures figures(table);
  for (const size_t size : chosen.exact_sizes) {
    if (chosen.wants("exact")) measure_exact(size, chosen, figures);
  }
  for (const RuleSet& set : sets) {
    if (chosen.wants("sets")) measure_set(set, chosen, figures);
  }
  for (const size_t size : chosen.exact_sizes) {
    // Among the other parts, one size is enough.
    for (const state::Lasts lasts : {state::Lasts::ForGood, state::Lasts::UntilReboot}) {
      if (chosen.wants("state")) measure_saving(size, lasts, chosen, figures);
    }
    if (chosen.parts.empty()) break;
  }
  if (chosen.wants("memory")) measure_memory(chosen, figures);
  if (chosen.wants("batch")) measure_weirctl(chosen, figures);
  if (chosen.wants("peers")) measure_peers(chosen, figures);
  fmt::print(table, "targets missed: {}\n", figures.missed());
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
