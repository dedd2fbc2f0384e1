// How soon BIRD's routes are in force: the real bird, `weir flowspec` and weir, on a veth with XDP, in a
// namespace of their own. No packet is sent.
#include <fmt/core.h>

#include <fstream>
#include <random>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/measure.h"
#include "bench/namespaces.h"
#include "bench/options.h"
#include "bench/updates/updates_process.h"
#include "weir/client/client.h"
#include "weir/packet/address_text.h"
#include "weir/telemetry/report.h"

namespace weir::bench {
namespace {

constexpr unsigned kSingleRoutes = 20;

// As against floods: one target, and a protocol with a port, a length or flags. One in eight limits a rate.
std::string flood_route(std::mt19937& random, unsigned serial) {
  const std::string target = print_ipv4(0xc6120000 + serial * 40503 % 131072);
  const unsigned port = 1 + serial / 131072 * 1000 + random() % 1000;
  const std::string shapes[] = {fmt::format("proto 17; sport {};", port),
                                fmt::format("proto 17; sport {}; length >= 400;", port),
                                fmt::format("proto 6; dport {}; tcp flags 0x02/0x12;", port),
                                fmt::format("proto 17; dport {}..{};", port, port + 100)};
  return fmt::format(
      "route flow4 {{ dst {}/32; {} }} {{ bgp_ext_community.add((generic, 0x80060000, {})); }};\n", target,
      shapes[random() % std::size(shapes)], random() % 8 == 0 ? "0x49742400" : "0");
}

// Each protocol is disabled, so that no time goes to reading this file once the clock runs.
std::string bird_config(unsigned routes) {
  std::mt19937 random(1);
  std::string text = R"(router id 192.0.2.1; flow4 table flows;
    protocol device {}
    protocol bgp { local 127.0.0.1 as 65000; neighbor 127.0.0.1 port 1179 as 65000; connect delay time 1;
                   flow4 { import none; export all; }; }
    protocol static many { disabled; flow4;
  )";
  for (unsigned i = 0; i < routes; ++i) text += flood_route(random, i);
  for (unsigned i = 0; i < kSingleRoutes; ++i)
    text +=
        fmt::format("}}\nprotocol static one{} {{ disabled; flow4;\n{}", i, flood_route(random, routes + i));
  return text + "}\n";
}

class FlowspecRig {
 public:
  explicit FlowspecRig(unsigned routes) {
    std::ofstream(files_.path("bird.conf")) << bird_config(routes);
    std::ofstream(files_.path("rules.yaml"))
        << "ports: [{name: wan, iface: wan}]\nidle: sleep\nstages: [{name: fs}]\n";
    configure_links(space_, "link set lo up\nlink add wan up type veth peer name far\nlink set far up\n");
    const std::string socket = files_.path("control.sock");
    weir_thread_.emplace(space_, 0, [&] {
      weir_.emplace(std::vector<std::string>{"weir", fmt::format("--lcores=0@{}", core_number(0)),
                                             "--no-huge", "--no-pci", "--", "--config",
                                             files_.path("rules.yaml"), "--control", socket},
                    "", std::vector{"RUNTIME_DIRECTORY=" + files_.path(), "WEIR_RUN_DIR=" + files_.path()});
    });
    peers_thread_.emplace(space_, 1, [&] {
      receiver_.emplace(std::vector<std::string>{"weir", "flowspec", "--listen", "127.0.0.1:1179", "--stage",
                                                 "fs", "--max-routes", std::to_string(routes + kSingleRoutes),
                                                 "--control", socket});
      bird_.emplace(
          std::vector<std::string>{"bird", "-f", "-c", files_.path("bird.conf"), "-s", files_.path("bird")});
    });
    await([&] { return receiver_->output(4096).find("filling") != std::string::npos; }, 0.01);
    client_.emplace(socket);
    await([&] { return status().number("established") != 0; }, 0.01);
  }

  // From telling BIRD until weir has that many routes in force.
  double seconds_to_enable(const std::string& protocol, size_t routes, double pause) {
    const Stopwatch watch;
    Child birdc({"birdc", "-s", files_.path("bird"), "enable", protocol});
    await([&] { return static_cast<size_t>(status().number("in_force")) == routes; }, pause);
    const double seconds = watch.seconds();
    birdc.wait();
    return seconds;
  }

 private:
  Report status() {
    return *Report::from_json(client_->command("status", {{"format", "json"}}).output)
                .items("flowspec")
                .at(0);
  }

  void await(const std::function<bool()>& done, double pause) const {
    for (const Stopwatch watch; !done(); sleep_seconds(pause)) {
      if (watch.seconds() > 60)
        throw Error("gave up waiting: " + weir_->output() + receiver_->output() + bird_->output());
    }
  }

  TemporaryDirectory files_;
  UniqueFd space_ = make_namespace();
  std::optional<ParentThread> weir_thread_, peers_thread_;
  std::optional<Child> weir_, receiver_, bird_;
  std::optional<client::Client> client_;
};

}  // namespace

int run_flowspec(int argc, char** argv) {
  namespace po = boost::program_options;
  unsigned routes = 100'000;
  bool json = false;
  po::options_description options("Usage: weir-bench flowspec [OPTIONS]\n\nIt needs root and bird2");
  auto add = options.add_options();
  add("routes", po::value(&routes)->default_value(routes), "how many BIRD sends at once");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (routes == 0 || routes > 1'000'000) throw InputError("weir-bench: --routes takes 1 to 1000000");

  FlowspecRig rig(routes);
  Figures figures(json ? stderr : stdout);
  figures.begin("flowspec", routes);
  figures.add({.key = "all_seconds",
               .label = "all in force, s",
               .value = rig.seconds_to_enable("many", routes, 0.01),
               .decimals = 2,
               .at_most = 5});
  std::vector<double> singles;
  for (unsigned i = 0; i < kSingleRoutes; ++i) {
    sleep_seconds(0.1);
    singles.push_back(1000 * rig.seconds_to_enable(fmt::format("one{}", i), routes + i + 1, 0.0005));
  }
  figures.add({.key = "one_more_median_ms",
               .label = "one more, median, ms",
               .value = median(singles),
               .decimals = 1,
               .at_most = 50});
  figures.add({.key = "one_more_worst_ms",
               .label = "one more, worst, ms",
               .value = percentile(singles, 1),
               .decimals = 1,
               .at_most = 50});
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
