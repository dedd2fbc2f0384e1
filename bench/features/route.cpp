// weir-bench route: the real weir routing by a full table of the kernel's, beside plain forwarding.
#include <fmt/core.h>
#include <netinet/in.h>

#include <random>
#include <unordered_set>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/huge_pages.h"
#include "bench/looped_run.h"
#include "bench/measure.h"
#include "bench/namespaces.h"
#include "bench/options.h"
#include "bench/pipeline/clash_workload.h"
#include "weir/packet/address_text.h"

namespace weir::bench {
namespace {

constexpr unsigned kGateways = 16;

struct RoutedPrefix {
  uint32_t address;
  unsigned length;
};

// Roughly the Internet's mix of lengths, with some longer ones, as blackholing and customers add.
std::vector<RoutedPrefix> make_prefixes(size_t count, std::mt19937& random) {
  constexpr unsigned kShortest = 12;
  std::discrete_distribution<unsigned> lengths(
      {0.3, 0.6, 1.2, 2.2, 14, 8.5, 14, 25, 45, 52, 115, 100, 612, 2, 2, 1, 1, 1, 1, 0, 2});
  std::unordered_set<uint64_t> taken;
  std::vector<RoutedPrefix> prefixes;
  while (prefixes.size() < count) {
    const unsigned length = kShortest + lengths(random);
    const auto address = static_cast<uint32_t>(random() >> (32 - length) << (32 - length));
    const uint32_t first = address >> 24;
    if (first == 0 || first == 10 || first == 127 || first == 169 || first >= 224) continue;
    if (taken.insert(uint64_t{address} << 8 | length).second) prefixes.push_back({address, length});
  }
  return prefixes;
}

// The interface has the name of weir's port, and stands for its device. It has no carrier, and sends nothing.
std::string routing_commands(const std::vector<RoutedPrefix>& prefixes) {
  const Bytes frame = clash_frame({}, 64);
  const uint64_t mac = uint64_t{load_be16(frame.data())} << 32 | load_be32(frame.data() + 2);
  std::string commands = fmt::format(
      "link add name in address {} up type veth peer name unused\naddress add 10.0.0.254/24 dev in\n",
      print_mac(mac));
  for (unsigned n = 1; n <= kGateways; ++n)
    commands += fmt::format("neighbour add 10.0.0.{0} lladdr 02:00:00:00:01:{0:02x} dev in\n", n);
  for (size_t i = 0; i < prefixes.size(); ++i) {
    commands += fmt::format("route add {}/{} via 10.0.0.{}\n", print_ipv4(prefixes[i].address),
                            prefixes[i].length, 1 + i % kGateways);
  }
  return commands;
}

std::vector<Header> spread_over(const std::vector<RoutedPrefix>& prefixes, size_t count,
                                std::mt19937& random) {
  std::vector<Header> headers(count);
  for (Header& header : headers) {
    const RoutedPrefix& prefix = prefixes[random() % prefixes.size()];
    const auto host = static_cast<uint32_t>(random() & (uint64_t{UINT32_MAX} >> prefix.length));
    header = {static_cast<uint32_t>(0x0a800000 | (random() & 0xffff)), prefix.address | host, 1024, 53,
              IPPROTO_UDP};
  }
  return headers;
}

std::string one_rule_policy(std::string_view verdict) {
  return fmt::format("stages: [{{name: s, rules: [{{verdict: {}}}]}}]", verdict);
}

void time_routing(const UniqueFd& space, const std::vector<Header>& headers, size_t routes, unsigned rounds,
                  Figures& figures) {
  const HugePages pages(size_t{2} << 30);
  const TemporaryDirectory directory;
  const LoopedRun::Setup setup{write_capture(directory.path("frames.pcap"), headers), pages.available()};
  std::unique_ptr<LoopedRun> plain;
  std::unique_ptr<LoopedRun> routing;
  const ParentThread parent(space, 0, [&] {
    plain = LoopedRun::weir(setup, one_rule_policy("{forward: in}"));
    routing = LoopedRun::weir(setup, one_rule_policy("{forward: in}"));
  });
  // The first rule that routes is in force only once every route is.
  const Stopwatch loading;
  routing->apply(one_rule_policy("route"));
  const double seconds = loading.seconds();
  const TurnResults results = take_turns({plain.get(), routing.get()}, rounds);
  plain->check(true);
  routing->check(true);
  figures.begin(fmt::format("{} routes, {} destinations", routes, headers.size()), 1);
  figures.add({"load_seconds", "s to load the routes", seconds, 2, std::nullopt, 10});
  figures.add({"plain_mpps", "Mpps, plain forwarding", results.mpps[0], 1});
  figures.add({"route_mpps", "Mpps, routed", results.mpps[1], 1});
  figures.add({"ratio", "of plain forwarding", results.shares[1], 2, 0.60});
}

}  // namespace

int run_route(int argc, char** argv) {
  namespace po = boost::program_options;
  size_t routes = 1'000'000;
  unsigned rounds = 11;
  bool json = false;
  po::options_description options("Usage: weir-bench route [OPTIONS]");
  options.add_options()("routes", po::value(&routes)->default_value(routes),
                        "IPv4 routes in the kernel's table");
  options.add_options()("rounds", po::value(&rounds)->default_value(rounds), "turns for each case");
  options.add_options()("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (rounds == 0 || routes == 0 || routes > 4'000'000)
    throw InputError("weir-bench: --rounds takes 1 or more, and --routes 1 to 4,000,000");

  std::mt19937 random(1);
  const std::vector<RoutedPrefix> prefixes = make_prefixes(routes, random);
  const UniqueFd space = make_namespace();
  configure_links(space, routing_commands(prefixes));
  Figures figures(json ? stderr : stdout);
  for (const size_t destinations : {1000, 100'000})
    time_routing(space, spread_over(prefixes, destinations, random), routes, rounds, figures);
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
