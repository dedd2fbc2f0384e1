// weir-bench sets: loading large block lists, the pipeline with one, and the lookup beside rte_fib.
#include <fmt/core.h>
#include <rte_fib.h>
#include <rte_memory.h>

#include <fstream>
#include <random>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/huge_pages.h"
#include "bench/options.h"
#include "bench/served_policy.h"
#include "bench/updates/updates_process.h"
#include "weir/modules/sets/lists/list_reader.h"
#include "weir/packet/address_text.h"

namespace weir::bench {
namespace {

constexpr size_t kListPrefixes = 1'000'000;
constexpr size_t kSourceLaps = 64;  // so many sources that no cache holds their part of a table

struct ListedPrefix {
  uint32_t address;
  uint8_t length;
};

// Like a feed of hosts, or one of networks.
std::vector<ListedPrefix> random_prefixes(size_t count, bool hosts) {
  std::mt19937 random(count);
  std::vector<ListedPrefix> prefixes(count);
  for (ListedPrefix& prefix : prefixes) {
    const bool usual = random() % 10 != 0;
    prefix.length = hosts ? (usual ? 32 : 24 + random() % 8) : (usual ? 24 : 20 + random() % 4);
    prefix.address = random() >> (32 - prefix.length) << (32 - prefix.length);
  }
  return prefixes;
}

void write_list(const std::string& file, const std::vector<ListedPrefix>& prefixes) {
  std::ofstream out(file);
  for (const ListedPrefix& prefix : prefixes)
    out << print_ipv4(prefix.address) << '/' << unsigned{prefix.length} << '\n';
  if (!out.flush()) throw_errno("writing " + file);
}

std::string dropping_rules(std::string_view sources) {
  return fmt::format(
      "version: 1\nports: [{{name: in, device: net_null0}}]\nsets: {{bad: {{}}}}\nstages:\n"
      "  - {{name: edge, type: flower, rules: [{{match: {{src_ip: {}}}, verdict: drop}}]}}\n",
      sources);
}

double time_list_load(const std::string& socket, const std::string& file) {
  return Child({"weirctl", "--control", socket, "set", "load", "bad", file, "--force"}).wait();
}

// DIR-24-8 on huge pages, with the narrowest entries that can hold the list.
class FibPeer {
 public:
  explicit FibPeer(const std::vector<ListedPrefix>& prefixes) {
    const auto long_ones = static_cast<uint32_t>(
        std::count_if(prefixes.begin(), prefixes.end(), [](const ListedPrefix& p) { return p.length > 24; }));
    rte_fib_conf conf{.type = RTE_FIB_DIR24_8, .max_routes = static_cast<int>(prefixes.size())};
    conf.dir24_8 = {long_ones < 64 ? RTE_FIB_DIR24_8_1B : RTE_FIB_DIR24_8_4B, long_ones + 64};
    fib_.reset(rte_fib_create("peer", SOCKET_ID_ANY, &conf));
    if (!fib_) throw Error("rte_fib has no room for the list");
    for (const ListedPrefix& prefix : prefixes) {
      if (rte_fib_add(fib_.get(), prefix.address, prefix.length, 1) != 0)
        throw Error("rte_fib refused a prefix");
    }
  }

  void look_up(uint32_t* addresses, uint64_t* next_hops) const {
    rte_fib_lookup_bulk(fib_.get(), addresses, next_hops, kMaxBurst);
  }

 private:
  std::unique_ptr<rte_fib, void (*)(rte_fib*)> fib_{nullptr, rte_fib_free};
};

struct SetTraffic {
  std::string_view key;
  std::string_view label;
  bool has_targets;
  std::vector<uint32_t> sources = std::vector<uint32_t>(kSourceLaps * kMostFlows);
};

std::vector<SetTraffic> traffic_for(const std::vector<ListedPrefix>& prefixes) {
  std::mt19937 random(1);
  std::vector<SetTraffic> traffic = {{"random", "random sources", true}, {"listed", "listed sources", false}};
  for (uint32_t& source : traffic[0].sources) source = random();
  for (uint32_t& source : traffic[1].sources) source = prefixes[random() % prefixes.size()].address;
  return traffic;
}

void time_set_pipeline(ServedPolicy& one_rule, ServedPolicy& listed, const sets::AddressSet& set,
                       const SetTraffic& traffic, unsigned rounds, Figures& figures) {
  MemoryRing ring(64);
  std::vector<Tuple> tuples(kMostFlows);
  std::vector<double> plain_times, times, kept;
  for (size_t lap = 0; lap < rounds * kSourceLaps; ++lap) {
    const uint32_t* const sources = &traffic.sources[lap % kSourceLaps * kMostFlows];
    for (size_t n = 0; n < kMostFlows; ++n) tuples[n] = tuple_of({sources[n], 0xcb007101, 1024, 53});
    plain_times.push_back(one_rule.lap(ring, tuples));
    times.push_back(listed.lap(ring, tuples));
    kept.push_back(plain_times.back() / times.back());
    if (listed.last_burst().with_verdict(Verdict::Drop) !=
        set.members(sources + kMostFlows - kMaxBurst, kMaxBurst))
      throw Error("the pipeline dropped other packets than the list names");
  }
  const auto key = [&](std::string_view name) { return fmt::format("{}_{}", traffic.key, name); };
  const auto label = [&](std::string_view text) { return fmt::format("{}: {}", traffic.label, text); };
  figures.add({key("one_rule_mpps"), label("Mpps with one rule"), kMostFlows / median(plain_times) / 1e6, 1});
  figures.add({key("mpps"), label("Mpps with the list"), kMostFlows / median(times) / 1e6, 1});
  figures.add({key("kept"), label("share of the one-rule rate"), median(kept), 2,
               traffic.has_targets ? std::optional(0.6) : std::nullopt});
}

void time_set_lookup(const sets::AddressSet& set, const FibPeer& fib, SetTraffic& traffic, unsigned rounds,
                     Figures& figures) {
  std::vector<uint32_t>& sources = traffic.sources;
  std::vector<PacketMask> found(sources.size() / kMaxBurst);
  uint64_t next_hops[kMaxBurst];
  std::vector<double> weir_times, fib_times, ratios;
  for (unsigned round = 0; round < rounds; ++round) {
    const Stopwatch weir_watch;
    for (size_t burst = 0; burst < found.size(); ++burst)
      found[burst] = set.members(&sources[burst * kMaxBurst], kMaxBurst);
    weir_times.push_back(weir_watch.seconds());
    const Stopwatch fib_watch;
    for (size_t burst = 0; burst < found.size(); ++burst) fib.look_up(&sources[burst * kMaxBurst], next_hops);
    fib_times.push_back(fib_watch.seconds());
    ratios.push_back(fib_times.back() / weir_times.back());
  }
  for (size_t burst = 0; burst < found.size(); ++burst) {
    fib.look_up(&sources[burst * kMaxBurst], next_hops);
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      if (next_hops[i] != (found[burst] >> i & 1)) throw Error("weir and rte_fib disagree on an address");
    }
  }
  const auto add = [&](std::string_view name, std::string_view text, double value,
                       std::optional<double> least) {
    figures.add({fmt::format("{}_{}", traffic.key, name), fmt::format("{}: {}", traffic.label, text), value,
                 2, least});
  };
  const double millions = static_cast<double>(sources.size()) / 1e6;
  add("lookups", "million lookups a second", millions / median(weir_times), {});
  add("fib_lookups", "rte_fib's", millions / median(fib_times), {});
  add("ratio", "times rte_fib", median(ratios), traffic.has_targets ? std::optional(1.0) : std::nullopt);
}

void time_list(bool hosts, unsigned rounds, Figures& figures) {
  const TemporaryDirectory directory;
  const std::string socket = directory.path("listed");
  const std::string file = directory.path("list.txt");
  const std::string long_file = directory.path("long.txt");
  const std::vector<ListedPrefix> prefixes = random_prefixes(kListPrefixes, hosts);
  write_list(file, prefixes);
  write_list(long_file, random_prefixes(10 * kListPrefixes, hosts));
  ServedPolicy one_rule(dropping_rules("192.0.2.0/24"), directory.path("plain"));
  ServedPolicy listed(dropping_rules("{set: bad}"), socket);

  figures.begin(hosts ? "hosts" : "networks", kListPrefixes);
  std::vector<double> times, long_times;
  for (unsigned round = 0; round < 3; ++round) {
    long_times.push_back(time_list_load(socket, long_file));
    time_list_load(socket, file);  // this one also frees the long list
    times.push_back(time_list_load(socket, file));
  }
  figures.add({"load_seconds", "seconds for weirctl set load", median(times), 2, {}, 2});
  figures.add({"load_growth",
               "times that for ten times the prefixes",
               median(long_times) / median(times),
               1,
               {},
               12});

  const std::shared_ptr<const sets::AddressSet> set = read_list_file(file, "bad", {}).set;
  figures.add({"table_mb", "MB in the table", static_cast<double>(set->memory_bytes()) / 1e6, 1});
  const FibPeer fib(prefixes);
  for (SetTraffic& traffic : traffic_for(prefixes)) {
    time_set_pipeline(one_rule, listed, *set, traffic, rounds, figures);
    time_set_lookup(*set, fib, traffic, rounds, figures);
  }
}

}  // namespace

int run_sets(int argc, char** argv) {
  namespace po = boost::program_options;
  unsigned rounds = 7;
  bool json = false;
  po::options_description options("Usage: weir-bench sets [OPTIONS]");
  auto add = options.add_options();
  add("rounds", po::value(&rounds)->default_value(rounds), "turns that each side gets");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (rounds == 0 || rounds > 1000) throw InputError("weir-bench: --rounds takes 1 to 1000");

  pin_to_core(0);
  const HugePages pages(size_t{2} << 30);
  if (!pages.available())
    fmt::print(stderr, "No huge pages can be had, so rte_fib is slower than it could be.\n");
  pages.start_eal();
  Figures figures(json ? stderr : stdout);
  for (const bool hosts : {true, false}) time_list(hosts, rounds, figures);
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
