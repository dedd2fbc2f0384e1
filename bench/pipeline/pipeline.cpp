// weir-bench pipeline: the real weir beside dpdk-testpmd, on the same in-memory device.
#include <fmt/core.h>

#include <algorithm>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/huge_pages.h"
#include "bench/looped_run.h"
#include "bench/options.h"

namespace weir::bench {
namespace {

constexpr std::string_view kSwapAndSend = "actions: [swap_mac], verdict: tx";
constexpr size_t kFewPackets = 1000;
constexpr size_t kManyPackets = 16384;

class PipelineTrials {
 public:
  PipelineTrials(unsigned rounds, Figures& figures) : rounds_(rounds), figures_(figures) {}

  void compare(const RuleSet& set, size_t packets, bool sends, std::optional<double> target) {
    const LoopedRun::Setup setup = setup_for(set, packets);
    const std::string_view mode = sends ? "macswap" : "rxonly";
    const auto [peer, burst] = best_testpmd(setup, mode);
    const std::string policy =
        "stages:\n" + stage_text("s", set.rules, sends ? kSwapAndSend : "verdict: drop");
    const auto own = LoopedRun::weir(setup, policy);
    std::vector<LoopedRun*> runs = {peer.get(), own.get()};
    // A looped capture has few flows. This is what traffic gets that the cache cannot help.
    const auto uncached =
        set.rules.size() > 1 ? LoopedRun::weir(setup, "flow_cache: off\n" + policy) : nullptr;
    if (uncached) runs.push_back(uncached.get());
    const TurnResults results = take_turns(runs, rounds_);
    peer->check(sends);
    own->check(sends);
    figures_.begin(fmt::format("{} {}", set.name, sends ? "swap" : "drop"), set.rules.size());
    figures_.add(
        {"testpmd_mpps", fmt::format("Mpps, testpmd {} with bursts of {}", mode, burst), results.mpps[0], 1});
    figures_.add({"weir_mpps", "Mpps, weir", results.mpps[1], 1});
    figures_.add({"ratio", "of testpmd", results.shares[1], 2, target});
    if (uncached)
      figures_.add({"uncached_ratio", "of testpmd, without the flow cache", results.shares[2], 2});
  }

  // Each packet meets every stage. With `each_hits`, a rule in each takes it, and otherwise one in the last.
  void chain(bool each_hits, std::optional<double> target) {
    constexpr size_t kStages = 10;
    constexpr size_t kRules = 10;
    const RuleSet all = exact_rule_set(kStages * kRules);
    const RuleSet last{all.name, {all.rules.end() - kRules, all.rules.end()}};
    std::string policy = "stages:\n";
    for (size_t stage = 0; stage + 1 < kStages; ++stage) {
      const std::span<const ClassBenchRule> own = std::span(all.rules).subspan(stage * kRules, kRules);
      policy += each_hits ? stage_text(fmt::format("s{}", stage), last.rules, "verdict: next")
                          : stage_text(fmt::format("s{}", stage), own, "verdict: drop");
    }
    const auto many =
        LoopedRun::weir(setup_for(last, kFewPackets), policy + stage_text("s", last.rules, kSwapAndSend));
    const RuleSet single = exact_rule_set(1);
    const auto one = LoopedRun::weir(setup_for(single, kFewPackets),
                                     "stages:\n" + stage_text("s", single.rules, kSwapAndSend));
    const TurnResults results = take_turns({one.get(), many.get()}, rounds_);
    many->check(true);
    figures_.begin(each_hits ? "ten stages that all match" : "ten stages", all.rules.size());
    figures_.add({"one_rule_mpps", "Mpps, one rule", results.mpps[0], 1});
    figures_.add({"weir_mpps", "Mpps, weir", results.mpps[1], 1});
    figures_.add({"ratio", "of the one-rule rate", results.shares[1], 2, target});
  }

  void scale(const RuleSet& set, size_t packets) {
    const LoopedRun::Setup one = setup_for(set, packets);
    const LoopedRun::Setup two{one.capture, one.huge_pages, 2};
    const std::string policy = "stages:\n" + stage_text("s", set.rules, kSwapAndSend);
    const auto gain = [&](const std::unique_ptr<LoopedRun>& alone, const std::unique_ptr<LoopedRun>& pair) {
      const double share = take_turns({alone.get(), pair.get()}, rounds_).shares[1];
      pair->check(true);
      return share;
    };
    const double peer = gain(LoopedRun::testpmd(one, "macswap", 64), LoopedRun::testpmd(two, "macswap", 64));
    const double own = gain(LoopedRun::weir(one, policy), LoopedRun::weir(two, policy));
    constexpr double kLeastGain = 1.8;
    figures_.begin("two workers", set.rules.size());
    figures_.add({"testpmd_scaling", "times one worker, testpmd", peer, 2});
    figures_.add({"weir_scaling", "times one worker, weir", own, 2,
                  peer >= kLeastGain ? std::optional(kLeastGain) : std::nullopt});
  }

 private:
  LoopedRun::Setup setup_for(const RuleSet& set, size_t packets) {
    std::vector<Header> trace = make_trace(set.rules, packets, 1);
    // With as many packets as rules, each rule gets one.
    for (size_t n = 0; n < packets && packets == set.rules.size(); ++n)
      trace[n] = make_trace({&set.rules[n], 1}, 1, n)[0];
    return {write_capture(directory_.path("frames.pcap"), trace), pages_.available()};
  }

  static std::pair<std::unique_ptr<LoopedRun>, unsigned> best_testpmd(const LoopedRun::Setup& setup,
                                                                      std::string_view mode) {
    constexpr unsigned kBursts[] = {32, 64, 128};
    std::vector<std::unique_ptr<LoopedRun>> runs;
    for (const unsigned burst : kBursts) runs.push_back(LoopedRun::testpmd(setup, mode, burst));
    const std::vector<double> shares = take_turns({runs[0].get(), runs[1].get(), runs[2].get()}, 3).shares;
    const size_t best = std::max_element(shares.begin(), shares.end()) - shares.begin();
    return {std::move(runs[best]), kBursts[best]};
  }

  unsigned rounds_;
  Figures& figures_;
  HugePages pages_{size_t{1} << 30};
  TemporaryDirectory directory_;
};

}  // namespace

int run_pipeline(int argc, char** argv) {
  namespace po = boost::program_options;
  unsigned rounds = 11;
  bool json = false;
  std::vector<std::string> files;
  std::string only;
  po::options_description options("Usage: weir-bench pipeline [OPTIONS] [RULES...]");
  auto add = options.add_options();
  add("rules", po::value(&files), "ClassBench files, in place of the generated large sets");
  add("only", po::value(&only), "drop, swap, exact, stages, workers or large");
  add("rounds", po::value(&rounds)->default_value(rounds), "turns for each program");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options, "rules")) return 0;
  if (rounds == 0) throw InputError("weir-bench: --rounds takes 1 or more");

  Figures figures(json ? stderr : stdout);
  PipelineTrials trials(rounds, figures);
  bool has_run = false;
  const auto wants = [&](std::string_view part) {
    return (only.empty() || only == part) && (has_run = true);
  };
  if (wants("drop")) trials.compare(exact_rule_set(1), kFewPackets, false, 0.90);
  if (wants("swap")) trials.compare(exact_rule_set(1), kFewPackets, true, 0.85);
  if (wants("exact")) trials.compare(exact_rule_set(kFewPackets), kFewPackets, true, 0.70);
  if (wants("stages")) {
    trials.chain(false, 0.75);
    trials.chain(true, {});
  }
  if (wants("workers")) trials.scale(exact_rule_set(kFewPackets), kFewPackets);
  if (wants("large")) {
    for (const std::string& file : files) trials.compare(load_rule_set(file), kManyPackets, true, 0.50);
    for (const size_t rules : {10'000, 100'000}) {
      if (files.empty())
        trials.compare(generate_rule_set(RuleStyle::Mixed, rules, 1), kManyPackets, true, 0.50);
    }
  }
  if (!has_run) throw InputError("weir-bench: --only takes drop, swap, exact, stages, workers or large");
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
