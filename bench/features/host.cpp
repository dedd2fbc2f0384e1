// What a firewall costs a web server's own traffic: weir beside nftables.
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "bench/commands.h"
#include "bench/features/host_rig.h"
#include "bench/figures.h"
#include "bench/measure.h"
#include "bench/options.h"

namespace weir::bench {
namespace {

constexpr double kBansPerSecond = 200;
constexpr double kLeastShareOfPeer = 0.9;
constexpr size_t kHostRules = 6;

struct HostOptions {
  std::vector<std::string> parts;
  std::vector<std::string> loads;
  bool targets_only = false;
  size_t prefixes = 1'000'000;
  double flood_rate = 100'000;
  unsigned rounds = 5;
  double seconds = 0.5;
};

struct HostLoad {
  std::string_view key;
  std::string_view label;
  int decimals;
  double (*run)(HostRig&, double seconds);
};

constexpr HostLoad kHostLoads[] = {
    {"bulk", "Gbit/s in bulk", 2, [](HostRig& rig, double seconds) { return rig.bulk_gbits(seconds); }},
    {"clients", "requests/s of 32 clients", 0,
     [](HostRig& rig, double seconds) { return rig.requests_per_second(seconds, 32, true); }},
    {"connections", "connections/s of one client", 0,
     [](HostRig& rig, double seconds) { return rig.requests_per_second(seconds, 1, false); }},
};

// The targets compare the first with the second.
std::vector<HostSide> host_sides(bool targets_only) {
  std::vector<HostSide> sides = {
      {"weir", "weir", true, [](const BlockList& list) { return start_weir_firewall(list, true); }},
      {"nftables_xdp", "nftables behind XDP", true,
       [](const BlockList& list) { return start_nftables(list, true); }},
      {"nftables", "plain nftables", false,
       [](const BlockList& list) { return start_nftables(list, false); }},
      {"weir_spinning", "weir, spinning", true,
       [](const BlockList& list) { return start_weir_firewall(list, false); }}};
  if (targets_only) sides.resize(2);
  return sides;
}

// What goes on beside a load.
struct Beside {
  std::string_view key;
  std::string_view label;
  std::function<double(HostRig&, const std::stop_token&)> run;
  std::optional<double> least_for_weir;
  double turn_factor = 1;  // how many times as long its turns are
};

// Every side with one list, taking turns.
class HostContest {
 public:
  HostContest(const HostOptions& options, size_t prefixes, Figures& figures)
      : options_(options), figures_(figures), sides_(host_sides(options.targets_only)) {
    const BlockList list(prefixes);
    for (const HostSide& side : sides_) rigs_.emplace_back(side, list);
  }

  void measure(const HostLoad& load, const Beside* beside, std::optional<double> target) {
    std::vector<std::vector<double>> rates(sides_.size());
    std::vector<std::vector<double>> rates_beside(sides_.size());
    for (HostRig& rig : rigs_) take_turn(rig, load, nullptr, options_.seconds / 5);  // to warm up
    for (unsigned round = 0; round < options_.rounds; ++round) {
      for (size_t turn = 0; turn < sides_.size(); ++turn) {
        const size_t side = round % 2 == 0 ? turn : sides_.size() - 1 - turn;
        const auto [rate, rate_beside] = take_turn(
            rigs_[side], load, beside, options_.seconds * (beside != nullptr ? beside->turn_factor : 1));
        rates[side].push_back(rate);
        rates_beside[side].push_back(rate_beside);
      }
    }

    for (size_t side = 0; side < sides_.size(); ++side) {
      const std::string key = fmt::format("{}_{}", load.key, sides_[side].key);
      figures_.add(
          {key, fmt::format("{}: {}", load.label, sides_[side].name), median(rates[side]), load.decimals});
      if (beside == nullptr) continue;
      figures_.add({fmt::format("{}_{}", key, beside->key), fmt::format("  {} meanwhile", beside->label),
                    median(rates_beside[side]), 0, side == 0 ? beside->least_for_weir : std::nullopt});
    }
    std::vector<double> ratios;
    for (unsigned round = 0; round < options_.rounds; ++round) {
      if (rates[1][round] > 0) ratios.push_back(rates[0][round] / rates[1][round]);
    }
    figures_.add({fmt::format("{}_ratio", load.key),
                  fmt::format("{}: weir against {}", load.key, sides_[1].name),
                  ratios.empty() ? std::nullopt : std::optional(median(ratios)), 2, target});
  }

 private:
  static std::pair<double, double> take_turn(HostRig& rig, const HostLoad& load, const Beside* beside,
                                             double seconds) {
    rig.firewall().resume();
    std::packaged_task<double(const std::stop_token&)> task(
        [&](const std::stop_token& stop) { return beside != nullptr ? beside->run(rig, stop) : 0; });
    std::future<double> rate_beside = task.get_future();
    std::jthread thread(std::move(task));
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const double rate = load.run(rig, seconds);
    thread.request_stop();
    thread.join();
    rig.firewall().pause();
    return {rate, rate_beside.get()};
  }

  const HostOptions& options_;
  Figures& figures_;
  const std::vector<HostSide> sides_;
  std::deque<HostRig> rigs_;
};

bool is_chosen(const std::vector<std::string>& chosen, std::string_view name) {
  return chosen.empty() || std::ranges::count(chosen, name) != 0;
}

void measure_host(const HostOptions& options, Figures& figures) {
  const auto measure_loads = [&](HostContest& contest, const Beside* beside) {
    for (const HostLoad& load : kHostLoads) {
      if (is_chosen(options.loads, load.key)) contest.measure(load, beside, kLeastShareOfPeer);
    }
  };
  if (is_chosen(options.parts, "quiet")) {
    HostContest contest(options, 0, figures);
    figures.begin("no list", kHostRules);
    measure_loads(contest, nullptr);
  }
  if (!is_chosen(options.parts, "bans") && !is_chosen(options.parts, "flood")) return;
  HostContest contest(options, options.prefixes, figures);
  if (is_chosen(options.parts, "bans")) {
    // weir renews its tables every few seconds, and at the start of each turn after having been stopped.
    const Beside bans{"bans", "bans/s",
                      [](HostRig& rig, const std::stop_token& stop) { return rig.ban(stop, kBansPerSecond); },
                      0.95 * kBansPerSecond, 4};
    figures.begin(fmt::format("{} prefixes and {} bans a second", options.prefixes, kBansPerSecond),
                  kHostRules);
    measure_loads(contest, &bans);
  }
  if (is_chosen(options.parts, "flood")) {
    const Beside flood{"flood", "SYNs/s", [&](HostRig& rig, const std::stop_token& stop) {
                         return rig.flood(stop, options.flood_rate);
                       }};
    figures.begin(fmt::format("{} prefixes and a flood from them", options.prefixes), kHostRules);
    contest.measure(kHostLoads[1], &flood, std::nullopt);
  }
}

void require_sound_options(const HostOptions& options) {
  const auto require = [](bool holds, std::string_view what) {
    if (!holds) throw InputError(fmt::format("weir-bench: {}", what));
  };
  for (const std::string& part : options.parts)
    require(part == "quiet" || part == "bans" || part == "flood", "--only takes quiet, bans or flood");
  for (const std::string& load : options.loads)
    require(std::ranges::count(kHostLoads, load, &HostLoad::key) != 0,
            "--load takes bulk, clients or connections");
  require(options.prefixes >= BlockList::kLeast && options.prefixes <= BlockList::kMost,
          fmt::format("--prefixes takes {} to {}", BlockList::kLeast, BlockList::kMost));
  require(options.flood_rate >= 1000 && options.flood_rate <= 2e6, "--flood takes 1000 to 2000000");
  require(options.rounds >= 1 && options.rounds <= 100, "--rounds takes 1 to 100");
  require(options.seconds >= 0.1 && options.seconds <= 3, "--seconds takes 0.1 to 3");
}

}  // namespace

int run_host(int argc, char** argv) {
  namespace po = boost::program_options;
  HostOptions chosen;
  bool json = false;
  po::options_description options("Usage: weir-bench host [OPTIONS]");
  auto add = options.add_options();
  add("only", po::value(&chosen.parts), "quiet, bans or flood; may be repeated");
  add("load", po::value(&chosen.loads), "bulk, clients or connections; may be repeated");
  add("targets-only", po::bool_switch(&chosen.targets_only),
      "leave out plain nftables and the spinning weir");
  add("prefixes", po::value(&chosen.prefixes)->default_value(chosen.prefixes),
      "in the list, for bans and flood");
  add("flood", po::value(&chosen.flood_rate)->default_value(chosen.flood_rate), "SYNs a second");
  add("rounds", po::value(&chosen.rounds)->default_value(chosen.rounds), "turns that each side gets");
  add("seconds", po::value(&chosen.seconds)->default_value(chosen.seconds), "the length of a turn");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  require_sound_options(chosen);
  for (const char* program : {"ethtool", "ip", "iperf3", "nft", "nginx", "wrk"}) {
    if (find_program(program).empty()) throw Error(fmt::format("{} is not installed", program));
  }

  std::FILE* const table = json ? stderr : stdout;
  Figures figures(table);
  measure_host(chosen, figures);
  fmt::print(table, "targets missed: {}\n", figures.missed());
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
