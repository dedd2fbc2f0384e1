// weir-bench shapes: rule sets that are hard for hash tables, in the real weir and through the control
// socket.
#include <fmt/core.h>
#include <netinet/in.h>

#include <fstream>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/huge_pages.h"
#include "bench/lookup/shapes.h"
#include "bench/looped_run.h"
#include "bench/measure.h"
#include "bench/options.h"
#include "bench/updates/updates_churn.h"
#include "bench/updates/updates_rig.h"
#include "weir/packet/match_text.h"

namespace weir::bench {
namespace {

constexpr size_t kLoopedPackets = 16384;
constexpr size_t kShapePackets = size_t{1} << 18;
constexpr size_t kRulesInSmallCommit = 10;
constexpr double kSecondsToConverge = 3;

// The capture comes round again and again, as a flood does not, so a cache would flatter the engine.
std::string policy_of(std::span<const Bytes> matches) {
  std::string text = "flow_cache: off\nstages:\n- name: edge\n  rules:\n";
  for (size_t i = 0; i < matches.size(); ++i)
    text += fmt::format("  - {{name: r{}, match: {}, verdict: drop}}\n", i, print_match(matches[i]));
  return text + "  - {verdict: drop}\n";
}

// Returns the seconds that each commit took.
std::vector<double> add_rules(UpdateRig& rig, std::span<const Bytes> matches, size_t first_name,
                              size_t per_commit) {
  std::vector<double> seconds;
  client::Batch batch;
  for (size_t i = 0; i < matches.size(); ++i) {
    batch.add("edge", client::Rule{.name = std::to_string(first_name + i), .match = matches[i]});
    if (batch.size() < per_commit && i + 1 < matches.size()) continue;
    const Stopwatch watch;
    commit_or_throw(rig.client(), batch);
    seconds.push_back(watch.seconds());
    batch.clear();
  }
  return seconds;
}

class ShapeTrials {
 public:
  ShapeTrials(unsigned rounds, Figures& figures) : rounds_(rounds), figures_(figures) {}

  void run(const Shape& shape, double least_share, bool has_load_targets = false) {
    figures_.begin(shape.name, shape.matches.size());
    measure_program(shape, least_share, has_load_targets);
    measure_commits(shape, has_load_targets);
  }

 private:
  void measure_program(const Shape& shape, double least_share, bool has_load_targets) {
    const std::string policy = policy_of(shape.matches);
    const LoopedRun::Setup setup{write_capture(directory_.path("frames.pcap"),
                                               std::span(shape.trace).first(kLoopedPackets), kShapeTcpFlags),
                                 pages_.available()};
    Bytes tcp;
    append_term(tcp, {.field = Field::IpProto, .first = IPPROTO_TCP});
    const auto one_rule = LoopedRun::weir(setup, policy_of({&tcp, 1}));
    const auto shaped = LoopedRun::weir(setup, policy);
    const TurnResults results = take_turns({one_rule.get(), shaped.get()}, rounds_);
    shaped->check(false);
    figures_.add({"mpps", "Mpps", results.mpps[1], 1});
    figures_.add({"share", "of the one-rule rate", results.shares[1], 2, least_share});

    const std::string file = directory_.path("rules.yaml");
    std::ofstream(file) << "ports: [{name: in, iface: eth0}]\n" << policy;
    figures_.add({"check_seconds",
                  "seconds for `weir check`",
                  Child({"weir", "check", file}).wait(),
                  2,
                  {},
                  has_load_targets ? std::optional(1.0) : std::nullopt});
  }

  void measure_commits(const Shape& shape, bool has_load_targets) {
    constexpr size_t kLateRules = 50 * kRulesInSmallCommit;
    const auto target = [&](double most) { return has_load_targets ? std::optional(most) : std::nullopt; };
    TraceFrames frames(shape.trace);
    UpdateRig fresh;
    UpdateRig grown;
    const double load = add_rules(fresh, shape.matches, 0, shape.matches.size())[0];
    figures_.add({"load_seconds", "seconds to commit them all", load, 2, {}, target(1)});
    add_rules(grown, shape.matches, 0, kRulesInSmallCommit);
    sleep_seconds(kSecondsToConverge);
    const auto rate = [&](UpdateRig& rig) { return rig.lookup_rate(frames, [] { sleep_seconds(0.05); }); };
    std::vector<double> shares;
    for (unsigned round = 0; round < rounds_; ++round) shares.push_back(rate(grown) / rate(fresh));
    figures_.add(
        {"grown_share", "of that build's rate, 3 s after adding them in tens", median(shares), 2, 0.8});
    if (grown.verdicts(shape.trace) != fresh.verdicts(shape.trace)) throw Error("the two builds disagree");

    const std::vector<double> commits = add_rules(fresh, std::span(shape.matches).first(kLateRules),
                                                  shape.matches.size(), kRulesInSmallCommit);
    figures_.add({"ten_more_ms", "ms for ten more, median", median(commits) * 1e3, 2, {}, target(5)});
    figures_.add({"ten_more_most_ms", "ms, the slowest of 50", percentile(commits, 1) * 1e3, 2});
  }

  unsigned rounds_;
  Figures& figures_;
  HugePages pages_{size_t{1} << 30};
  TemporaryDirectory directory_;
};

}  // namespace

int run_shapes(int argc, char** argv) {
  namespace po = boost::program_options;
  unsigned rounds = 7;
  uint64_t seed = 1;
  bool json = false;
  po::options_description options("Usage: weir-bench shapes [OPTIONS]");
  auto add = options.add_options();
  add("rounds", po::value(&rounds)->default_value(rounds), "turns for each figure");
  add("seed", po::value(&seed)->default_value(seed), "for rules and traces");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (rounds == 0) throw InputError("weir-bench: --rounds takes 1 or more");

  std::FILE* const table = json ? stderr : stdout;
  Figures figures(table);
  ShapeTrials trials(rounds, figures);
  trials.run(groups_shape(2000, 200, kShapePackets, seed), 0.25);
  for (const size_t ports : {200, 15})
    trials.run(groups_shape(10'000, ports, kShapePackets, seed), 0.1, true);
  for (const auto make : {nested_shape, masks_shape, lengths_shape, flags_shape})
    trials.run(make(20'000, kShapePackets, seed), 0.1);
  fmt::print(table, "targets missed: {}\n", figures.missed());
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
