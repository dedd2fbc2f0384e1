// weir-bench switch: what actions cost the real weir, and what the flow cache costs and saves.
#include <fmt/core.h>

#include <random>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/huge_pages.h"
#include "bench/looped_run.h"
#include "bench/memory_ring.h"
#include "bench/options.h"
#include "weir/config/install.h"
#include "weir/pipeline/worker.h"

namespace weir::bench {
namespace {

void time_actions(unsigned rounds, Figures& figures) {
  struct Case {
    const char* key;
    std::string actions;
    std::optional<double> target;
  };
  const std::string ends =
      "src_ip: 192.0.2.1, dst_ip: 192.0.2.2, src_mac: 02:00:00:00:00:03, dst_mac: 02:00:00:00:00:04";
  const Case cases[] = {{"plain", "", {}},
                        {"vlan", "{push_vlan: 100}", 0.90},
                        {"mac", "{set: {dst_mac: 02:00:00:00:00:04}}", 0.90},
                        {"address", "{set: {dst_ip: 192.0.2.2}}, dec_ttl", {}},
                        {"gre", "{push_gre: {key: 1, " + ends + "}}", 0.75},
                        {"vxlan", "{push_vxlan: {vni: 1, " + ends + "}}", 0.75}};
  const HugePages pages(size_t{1} << 30);
  const TemporaryDirectory directory;
  const LoopedRun::Setup setup{
      write_capture(directory.path("frames.pcap"), make_trace(exact_rule_set(1000).rules, 1000, 1)),
      pages.available()};
  std::vector<std::unique_ptr<LoopedRun>> owners;
  std::vector<LoopedRun*> runs;
  for (const Case& each : cases) {
    owners.push_back(
        LoopedRun::weir(setup, fmt::format("stages: [{{name: s, rules: [{{match: {{ip_proto: udp}}, actions: "
                                           "[{}], verdict: {{forward: in}}}}]}}]",
                                           each.actions)));
    runs.push_back(owners.back().get());
  }
  const TurnResults results = take_turns(runs, rounds);
  for (LoopedRun* run : runs) run->check(true);
  figures.begin("actions", 1);
  figures.add({"plain_mpps", "Mpps, plain forwarding", results.mpps[0], 1});
  for (size_t i = 1; i < runs.size(); ++i)
    figures.add(
        {cases[i].key, fmt::format("of that, {}", cases[i].key), results.shares[i], 2, cases[i].target});
}

class CachedPolicy {
 public:
  CachedPolicy(std::string_view mode, const std::string& stages) {
    install(policy_,
            parse_config(fmt::format("ports: [{{name: in, device: net_null0}}]\nflow_cache: {}\nstages:\n{}",
                                     mode, stages),
                         "bench.yaml"));
  }

  double lap(MemoryRing& ring, const std::vector<Tuple>& tuples) {
    ring.load(tuples, 1);
    const Stopwatch watch;
    worker_.run(ring, *burst_);
    return watch.seconds();
  }

  std::vector<uint64_t> rule_packets() const {
    std::vector<uint64_t> packets;
    for (size_t stage = 0; stage < policy_.layout().stages.size(); ++stage)
      policy_.for_each_rule(stage, [&](const RuleInfo& rule) { packets.push_back(rule.traffic.packets); });
    return packets;
  }

 private:
  Policy policy_{{.ports = {"in"}}};
  Worker worker_{policy_, 0};
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
};

// All the time counts, and not the median lap's, since the cache's trials are few and costly.
void time_cache(size_t flows, unsigned rounds, Figures& figures) {
  constexpr size_t kRulesInStage = 10'000;
  std::string stages;
  std::vector<ClassBenchRule> all;
  for (const RuleStyle style : {RuleStyle::AccessList, RuleStyle::Firewall, RuleStyle::Mixed}) {
    const RuleSet set = generate_rule_set(style, kRulesInStage, 1 + all.size());
    stages += stage_text(fmt::format("s{}", all.size()), set.rules, "verdict: next");
    all.insert(all.end(), set.rules.begin(), set.rules.end());
  }
  const std::vector<Header> headers = make_trace(all, flows, 1);
  std::vector<std::vector<Tuple>> laps(std::max<size_t>(flows / kMostFlows, 1));
  std::mt19937 random(1);
  for (std::vector<Tuple>& tuples : laps) {
    while (tuples.size() < kMostFlows) {
      const Header& header = headers[random() % flows];
      tuples.push_back(tuple_of({header.src, header.dst, header.src_port, header.dst_port}));
    }
  }
  CachedPolicy off("off", stages);
  CachedPolicy automatic("auto", stages);
  MemoryRing ring(64);
  double seconds_off = 0;
  double seconds_auto = 0;
  const size_t count = size_t{rounds} * 16;
  for (size_t lap = 0; lap < count; ++lap) {
    if (lap % 2 == 0) seconds_off += off.lap(ring, laps[lap % laps.size()]);
    seconds_auto += automatic.lap(ring, laps[lap % laps.size()]);
    if (lap % 2 != 0) seconds_off += off.lap(ring, laps[lap % laps.size()]);
  }
  if (off.rule_packets() != automatic.rule_packets())
    throw Error("the flow cache changed the rules' counters");
  figures.begin(fmt::format("cache with {} flows", flows), all.size());
  figures.add({"off_mpps", "Mpps, with `flow_cache: off`",
               static_cast<double>(count * kMostFlows) / seconds_off / 1e6, 1});
  figures.add({"auto", "times that with `auto`", seconds_off / seconds_auto, 2, 0.95});
}

}  // namespace

int run_switch(int argc, char** argv) {
  namespace po = boost::program_options;
  unsigned rounds = 11;
  bool json = false;
  po::options_description options("Usage: weir-bench switch [OPTIONS]");
  options.add_options()("rounds", po::value(&rounds)->default_value(rounds), "turns for each case");
  options.add_options()("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (rounds == 0) throw InputError("weir-bench: --rounds takes 1 or more");

  Figures figures(json ? stderr : stdout);
  time_actions(rounds, figures);
  for (const size_t flows : {1000, 10'000, 1 << 20}) time_cache(flows, rounds, figures);
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
