// weir-bench stream: what the sample stream, which is always on, and sFlow cost the real weir on net_pcap.
#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <random>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/huge_pages.h"
#include "bench/looped_run.h"
#include "bench/measure.h"
#include "bench/options.h"

namespace weir::bench {
namespace {

constexpr double kMostSflowCostPercent = 3;

// A socket on loopback that nobody reads while the programs run, so that it takes no CPU.
class IdleCollector {
 public:
  IdleCollector() {
    socklen_t size = sizeof address_;
    auto* const address = reinterpret_cast<sockaddr*>(&address_);
    if (bind(socket_.get(), address, size) != 0 || getsockname(socket_.get(), address, &size) != 0)
      throw_errno("cannot make a collector");
  }

  std::string section() const {
    return fmt::format("export: {{sflow: {{collector: \"127.0.0.1:{}\", one_in: 1000}}}}\n",
                       ntohs(address_.sin_port));
  }

  // Samples that were never sent would cost nothing.
  void require_datagrams() const {
    unsigned count = 0;
    for (char byte = 0; recv(socket_.get(), &byte, 1, MSG_DONTWAIT) > 0;) ++count;
    if (count < 10) throw Error("weir sent no sFlow");
  }

 private:
  UniqueFd socket_{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
};

void measure_stream(const LoopedRun::Setup& setup, bool sends, unsigned rounds, Figures& figures) {
  const IdleCollector collector;
  const std::string rules =
      fmt::format("stages: [{{name: s, rules: [{{match: {{dst_ip: 203.0.113.0/24}}, {}}}]}}]\n",
                  sends ? "actions: [swap_mac], verdict: tx" : "verdict: drop");
  enum { kOff, kUsual, kSflow, kRuns };
  const std::string sections[kRuns] = {"drops: false\n", "", collector.section()};
  // One process does all three, since two that are alike may differ by a tenth.
  const std::unique_ptr<LoopedRun> weir = LoopedRun::weir(setup, rules);
  std::vector<double> rates[kRuns];
  for (unsigned round = 0; round < rounds; ++round) {
    for (unsigned step = 0; step < kRuns; ++step) {
      const unsigned run = round % 2 == 0 ? step : kRuns - 1 - step;
      weir->apply(rules + sections[run]);
      weir->take_turn();  // the stream takes more samples at the start of a flood
      rates[run].push_back(weir->take_turn());
    }
    collector.require_datagrams();
  }
  weir->check(sends);
  const auto percent_lost = [&](unsigned with, unsigned without) {
    std::vector<double> shares(rounds);
    for (unsigned round = 0; round < rounds; ++round)
      shares[round] = rates[with][round] / rates[without][round];
    return 100 * (1 - median(shares));
  };
  figures.begin(sends ? "swap and send" : "drop", 1);
  figures.add({"off_mpps", "Mpps with `drops: false`, and so no sampling", median(rates[kOff]), 1});
  figures.add({"stream_percent", "% of that lost by default", percent_lost(kUsual, kOff), 1});
  figures.add({"sflow_percent", "% of the default's rate lost to sFlow at one in 1,000",
               percent_lost(kSflow, kUsual), 1, std::nullopt, kMostSflowCostPercent});
  figures.add({"both_percent", "% lost to both", percent_lost(kSflow, kOff), 1});
}

}  // namespace

int run_stream(int argc, char** argv) {
  namespace po = boost::program_options;
  unsigned rounds = 15;
  bool json = false;
  po::options_description options("Usage: weir-bench stream [OPTIONS]");
  auto add = options.add_options();
  add("rounds", po::value(&rounds)->default_value(rounds), "turns that each setting gets");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (rounds == 0 || rounds > 100) throw InputError("weir-bench: --rounds takes 1 to 100");

  std::mt19937 random(1);
  std::vector<Header> headers(1000);
  for (Header& header : headers) {
    header.src = random();
    header.dst = 0xcb007100 | random() % 256;
    header.src_port = random();
    header.dst_port = 53;
    header.protocol = IPPROTO_UDP;
  }
  const TemporaryDirectory directory;
  const HugePages pages(size_t{1} << 30);
  const LoopedRun::Setup setup{write_capture(directory.path("frames.pcap"), headers), pages.available()};
  pin_to_core(0);
  std::FILE* const table = json ? stderr : stdout;
  Figures figures(table);
  for (const bool sends : {true, false}) measure_stream(setup, sends, rounds, figures);
  fmt::print(table, "targets missed: {}\n", figures.missed());
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
