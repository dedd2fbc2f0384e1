// weir-bench fragments: what a flood of fragments whose first never comes costs the real weir.
#include <fmt/core.h>

#include <fstream>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/huge_pages.h"
#include "bench/looped_run.h"
#include "bench/options.h"
#include "bench/pipeline/clash_workload.h"

namespace weir::bench {
namespace {

constexpr uint32_t kFramesInFlood = 20'000;
constexpr std::string_view kWebOnly =
    "stages: [{name: s, rules: [{match: {dst_port: 443}, actions: [swap_mac], verdict: tx}, {verdict: "
    "drop}]}]";

// Of every `one_in` frames one is of the flood, and each of those has another source.
std::string write_flood(const std::string& file, uint32_t one_in, bool as_fragments) {
  std::vector<Bytes> frames;
  for (uint32_t n = 0; n < kFramesInFlood; ++n) {
    const bool floods = one_in != 0 && n % one_in == 0;
    const uint32_t source = 0x0a000000 | (n * 0x9e3779b1 & 0xffffff);
    Bytes& frame = frames.emplace_back(
        clash_frame({source, 0xc6120001, 1024, floods ? uint16_t{9} : uint16_t{443}}, 64));
    if (floods && as_fragments) store_be32(&frame[18], n << 16 | 185);
  }
  return write_frames(file, frames);
}

double mebibytes_in_use(const LoopedRun& run) {
  uint64_t pages = 0;
  std::ifstream(fmt::format("/proc/{}/statm", run.pid())) >> pages >> pages;
  return static_cast<double>(pages) * static_cast<double>(getpagesize()) / (1 << 20);
}

void time_flood(uint32_t one_in, unsigned rounds, Figures& figures) {
  const HugePages pages(size_t{2} << 30);
  const TemporaryDirectory directory;
  const auto start = [&](const char* name, uint32_t each, bool as_fragments) {
    return LoopedRun::weir({write_flood(directory.path(name), each, as_fragments), pages.available()},
                           std::string(kWebOnly));
  };
  const auto calm = start("calm.pcap", 0, false);
  const auto whole = start("whole.pcap", one_in, false);
  const auto lone = start("lone.pcap", one_in, true);
  const TurnResults results = take_turns({calm.get(), whole.get(), lone.get()}, rounds);
  calm->check(true);
  const std::string stats = lone->ask("stats");
  if (stats.find(R"("evicted":)") == std::string::npos || stats.find(R"("evicted":0)") != std::string::npos)
    throw Error("the flood did not fill the room for fragments");

  // The capture brings packets as fast as they are taken, so even a flood that cost nothing else would take
  // its share of them.
  const double others = 1 - 1.0 / one_in;
  figures.begin(fmt::format("one packet in {} is a lone fragment", one_in), 2);
  figures.add({"calm_mpps", "Mpps without the flood", results.mpps[0], 1});
  figures.add({"others_mpps", "Mpps of other traffic in it", results.mpps[2] * others, 1});
  figures.add({"of_calm", "of the rate without it", results.shares[2] * others, 2});
  figures.add({"ratio", "of the rate beside whole packets", results.shares[2] / results.shares[1], 2,
               one_in >= 10 ? std::optional(0.80) : std::nullopt});
  figures.add({"memory_mib", "MiB more than beside whole packets",
               mebibytes_in_use(*lone) - mebibytes_in_use(*whole), 1, std::nullopt, 16});
}

}  // namespace

int run_fragments(int argc, char** argv) {
  namespace po = boost::program_options;
  unsigned rounds = 11;
  bool json = false;
  po::options_description options("Usage: weir-bench fragments [OPTIONS]");
  options.add_options()("rounds", po::value(&rounds)->default_value(rounds), "turns for each case");
  options.add_options()("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (rounds == 0) throw InputError("weir-bench: --rounds takes 1 or more");

  Figures figures(json ? stderr : stdout);
  for (const uint32_t one_in : {10, 2}) time_flood(one_in, rounds, figures);
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
