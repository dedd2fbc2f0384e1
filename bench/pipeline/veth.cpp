// weir-bench ovs and weir-bench veth: weir over AF_XDP on veth, taking turns with its peers.
#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <optional>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/measure.h"
#include "bench/options.h"
#include "bench/pipeline/veth_rig.h"

namespace weir::bench {
namespace {

constexpr double kLightMpps = 0.01;
constexpr double kMostAddedMicroseconds = 30;  // by weir at that load, at the median
constexpr double kHeavyShare = 0.7;            // of what the slowest contender forwards
constexpr std::string_view kVethParts[] = {"drop", "forward", "light", "heavy"};

struct VethOptions {
  unsigned rounds = 7;
  double seconds = 0.3;
  size_t rules = 100'000;
  std::string only;
  bool json = false;

  bool runs(std::string_view part) const { return only.empty() || only == part; }
};

std::optional<VethOptions> read_veth_options(int argc, char** argv, bool takes_rules) {
  namespace po = boost::program_options;
  VethOptions given;
  po::options_description options(
      fmt::format("Usage: weir-bench {} [OPTIONS]\nIt needs root and two cores", argv[0]));
  auto add = options.add_options();
  add("rounds", po::value(&given.rounds)->default_value(given.rounds), "turns for each contender");
  add("seconds", po::value(&given.seconds)->default_value(given.seconds, "0.3"), "of each turn");
  if (takes_rules)
    add("rules", po::value(&given.rules)->default_value(given.rules), "and flows, in the large case");
  if (!takes_rules) add("only", po::value(&given.only), "one part: drop, forward, light or heavy");
  add("json", po::bool_switch(&given.json), "print JSON");
  if (!parse_options(argc, argv, options)) return std::nullopt;
  const bool is_sound = given.rounds >= 1 && given.rounds <= 100 && given.seconds >= 0.01 &&
                        given.seconds <= 10 && given.rules >= 1 && given.rules <= 500'000;
  if (!is_sound)
    throw InputError("weir-bench: --rounds takes 1 to 100, --seconds 0.01 to 10, and --rules 1 to 500000");
  if (!std::ranges::any_of(kVethParts, [&](std::string_view part) { return given.runs(part); }))
    throw InputError("weir-bench: --only takes drop, forward, light or heavy");
  return given;
}

// The first contender is weir.
class VethContest {
 public:
  VethContest(std::vector<Contender> contenders, VethTask task, const VethOptions& options, Figures& figures)
      : contenders_(std::move(contenders)), task_(std::move(task)), options_(options), figures_(figures) {
    for (const Contender& contender : contenders_) rigs_.emplace_back(contender, task_);
  }

  // Against the best of the others, round by round. Returns the rate of the slowest contender.
  double compare_rates(const std::string& name, double target) {
    struct Series {
      std::vector<double> sent;
      std::vector<double> done;
      double starved = 0;
    };
    std::vector<Series> all(rigs_.size());
    take_turns([&](size_t i) {
      const VethRig::Turn turn = rigs_[i].flood(options_.seconds);
      all[i].sent.push_back(turn.sent_mpps);
      all[i].done.push_back(turn.done_mpps);
      all[i].starved += turn.generator_is_limit ? 1 : 0;
    });

    figures_.begin(name, task_.flows.size());
    for (size_t i = 0; i < all.size(); ++i) {
      const Contender& each = contenders_[i];
      figures_.add({each.key + "_mpps",
                    fmt::format("{}: Mpps {}", each.name, task_.forwards ? "forwarded" : "dropped"),
                    median(all[i].done), 3});
      figures_.add({each.key + "_sent_mpps", "  Mpps sent to it", median(all[i].sent), 3});
      figures_.add({each.key + "_generator_limited",
                    fmt::format("  turns of {} in which the generator was the limit", options_.rounds),
                    all[i].starved});
    }
    const auto is_slower = [](const Series& left, const Series& right) {
      return median(left.done) < median(right.done);
    };
    const Series& best = *std::max_element(all.begin() + 1, all.end(), is_slower);
    std::vector<double> ratios(options_.rounds);
    for (size_t round = 0; round < ratios.size(); ++round) {
      if (best.done[round] == 0) throw Error("a peer did nothing in one of its turns");
      ratios[round] = all[0].done[round] / best.done[round];
    }
    figures_.add({"ratio", "weir to the best peer, median of the rounds", median(ratios), 2, target});
    figures_.add({"ratio_lowest", "  in weir's worst round", percentile(ratios, 0), 2});
    figures_.add({"ratio_highest", "  in its best", percentile(ratios, 1), 2});
    return median(std::min_element(all.begin(), all.end(), is_slower)->done);
  }

  // weir goes on deferring interrupts for a second after a flood, and a stopped weir's time stands still.
  void settle(double mpps) { rigs_[0].probe(1.5, mpps); }

  // Less the median of a bare link under the same load.
  void compare_delays(const std::string& name, double mpps, std::optional<double> most = {}) {
    const double bare = median(VethLink().send(task_.flows, options_.seconds, mpps).delays);
    std::vector<VethRig::Delays> all(rigs_.size());
    take_turns([&](size_t i) {
      const VethRig::Delays turn = rigs_[i].probe(options_.seconds, mpps);
      all[i].microseconds.insert(all[i].microseconds.end(), turn.microseconds.begin(),
                                 turn.microseconds.end());
      all[i].lost += turn.lost;
    });

    figures_.begin(name, task_.flows.size());
    figures_.add({"load_mpps", "Mpps of load", mpps, 3});
    figures_.add({"bare_us", "microseconds over a bare link, median", bare, 1});
    for (size_t i = 0; i < all.size(); ++i) {
      const auto added = [&](double share) {
        return all[i].microseconds.empty() ? std::nullopt
                                           : std::optional(percentile(all[i].microseconds, share) - bare);
      };
      const Contender& each = contenders_[i];
      figures_.add({each.key + "_median_us",
                    each.name + ": microseconds added, median",
                    added(0.5),
                    1,
                    {},
                    i == 0 ? most : std::nullopt});
      figures_.add({each.key + "_p99_us", "  99th percentile", added(0.99), 1});
      figures_.add({each.key + "_probes", "  probes that arrived", all[i].microseconds.size()});
      figures_.add({each.key + "_probes_lost", "  probes that were lost", all[i].lost});
    }
  }

 private:
  // Another one goes first in each round.
  void take_turns(const std::function<void(size_t)>& turn) const {
    for (size_t round = 0; round < options_.rounds; ++round) {
      for (size_t i = 0; i < rigs_.size(); ++i) turn((round + i) % rigs_.size());
    }
  }

  std::vector<Contender> contenders_;
  VethTask task_;
  const VethOptions& options_;
  Figures& figures_;
  std::deque<VethRig> rigs_;
};

}  // namespace

int run_ovs(int argc, char** argv) {
  const std::optional<VethOptions> options = read_veth_options(argc, argv, true);
  if (!options) return 0;
  Figures figures(options->json ? stderr : stdout);
  for (const auto& [name, flows] :
       {std::pair("one flow", size_t{1}), std::pair("a flow for each rule", options->rules)}) {
    VethContest({weir_contender(), ovs_contender(false), ovs_contender(true)}, {VethLink::flows(flows)},
                *options, figures)
        .compare_rates(name, 1);
  }
  if (options->json) fmt::print("{}", figures.json());
  return 0;
}

int run_veth(int argc, char** argv) {
  constexpr double kTarget = 0.95;
  const std::optional<VethOptions> options = read_veth_options(argc, argv, false);
  if (!options) return 0;
  Figures figures(options->json ? stderr : stdout);
  const std::vector<Contender> contenders = {weir_contender(), testpmd_contender()};
  if (options->runs("drop"))
    VethContest(contenders, {VethLink::flows(1), false}, *options, figures).compare_rates("drop", kTarget);
  if (options->only != "drop") {
    VethContest forwarding(contenders, {VethLink::flows(1), true}, *options, figures);
    // The heavy load follows from the rates.
    const double slowest = options->only == "light" ? 0 : forwarding.compare_rates("forward", kTarget);
    if (options->runs("heavy")) forwarding.compare_delays("latency, heavy load", kHeavyShare * slowest);
    if (options->runs("light")) {
      forwarding.settle(kLightMpps);
      forwarding.compare_delays("latency, light load", kLightMpps, kMostAddedMicroseconds);
    }
  }
  if (options->json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
