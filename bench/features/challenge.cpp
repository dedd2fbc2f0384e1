// weir-bench challenge: the real weir when it challenges every packet, beside plain TX.
#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/huge_pages.h"
#include "bench/looped_run.h"
#include "bench/options.h"

namespace weir::bench {
namespace {

// The capture comes round many times a second, so the limit for each source is lifted, and no repeat counts.
std::string syn_policy(std::string_view action) {
  return fmt::format(
      "challenge: {{pps: 500M, per_source: 500M, repeats: 0}}\n"
      "stages: [{{name: s, rules: [{{match: {{tcp_flags: +syn-ack}}, actions: [{}], verdict: tx}}]}}]",
      action);
}

void time_challenges(uint32_t sources, unsigned rounds, Figures& figures) {
  std::vector<Header> headers(sources);
  for (uint32_t n = 0; n < sources; ++n)
    headers[n] = {0x0a000000 | (n * 0x9e3779b1 & 0xffffff), 0xc6120001, static_cast<uint16_t>(n), 443,
                  IPPROTO_TCP};
  const HugePages pages(size_t{2} << 30);
  const TemporaryDirectory directory;
  const LoopedRun::Setup setup{write_capture(directory.path("frames.pcap"), headers, TH_SYN),
                               pages.available()};
  const auto plain = LoopedRun::weir(setup, syn_policy("swap_mac"));
  const auto challenging = LoopedRun::weir(setup, syn_policy("{challenge_syn: {above: 10k}}"));
  const TurnResults results = take_turns({plain.get(), challenging.get()}, rounds);
  plain->check(true);
  challenging->check_answers();
  figures.begin(fmt::format("SYNs from {} sources", sources), 1);
  figures.add({"plain_mpps", "Mpps, plain TX", results.mpps[0], 1});
  figures.add({"challenge_mpps", "Mpps, each challenged", results.mpps[1], 1});
  figures.add({"ratio", "of plain TX", results.shares[1], 2, 0.50});
}

}  // namespace

int run_challenge(int argc, char** argv) {
  namespace po = boost::program_options;
  unsigned rounds = 11;
  bool json = false;
  po::options_description options("Usage: weir-bench challenge [OPTIONS]");
  options.add_options()("rounds", po::value(&rounds)->default_value(rounds), "turns for each case");
  options.add_options()("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (rounds == 0) throw InputError("weir-bench: --rounds takes 1 or more");

  Figures figures(json ? stderr : stdout);
  for (const uint32_t sources : {1000, 100'000}) time_challenges(sources, rounds, figures);
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
