// weir-bench detect: the real weir with a detector, beside the same traffic and verdicts without one.
#include <fmt/core.h>

#include <fstream>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/huge_pages.h"
#include "bench/looped_run.h"
#include "bench/measure.h"
#include "bench/options.h"
#include "bench/pipeline/clash_workload.h"

namespace weir::bench {
namespace {

struct DetectCase {
  std::string_view name;
  unsigned flood_tenths;  // of the packets, which go to one address; the others are spread over a /8
  uint16_t flood_port;
  std::string_view awaited;  // in `attacks`, before the timing starts
  std::string_view by_hand;  // the rule that the detector comes to
  double most_cost;
};

constexpr DetectCase kDetectCases[] = {
    {"quiet", 0, 0, R"({"attacks":[])", "", 0.05},
    {"a flood that it drops", 9, 123, R"("mitigated":true)",
     "{match: {dst_ip: 10.0.0.1, ip_proto: udp, src_port: 123, ip_len: 242}, verdict: drop}", 0.15},
    {"a flood without a signature", 9, 4444, R"("remainder":true)", "", 0.15}};

std::string write_flood_capture(const std::string& file, const DetectCase& chosen) {
  constexpr uint32_t kFrames = 8192;
  std::ofstream out(file, std::ios::binary);
  const auto put = [&](std::initializer_list<uint32_t> words) {
    out.write(reinterpret_cast<const char*>(words.begin()), static_cast<std::streamsize>(4 * words.size()));
  };
  put({0xa1b2c3d4, 0x00040002, 0, 0, 65535, 1});
  for (uint32_t n = 0; n < kFrames; ++n) {
    const uint32_t mixed = n * 0x9e3779b1;
    const bool is_flood = (mixed >> 8) % 10 < chosen.flood_tenths;
    const uint32_t size = is_flood ? 256 : 64;
    put({0, 0, size, size});
    out << clash_frame(
        {0xc6120000 | n, 0x0a000000 | (is_flood ? 1 : mixed >> 8),
         is_flood ? chosen.flood_port : static_cast<uint16_t>(mixed), static_cast<uint16_t>(1024 + n)},
        size);
  }
  if (!out.flush()) throw Error("cannot write " + file);
  return file;
}

void time_detection(const DetectCase& chosen, unsigned rounds, Figures& figures) {
  // Without the history of drops, only the detector asks for samples, and so their cost is counted as its
  // own.
  const auto stages = [](std::string_view rule) {
    return fmt::format(
        "drops: false\n"
        "stages: [{{name: auto, rules: [{}]}}, {{name: s, rules: [{{actions: [swap_mac], verdict: tx}}]}}]\n",
        rule);
  };
  const HugePages pages(size_t{2} << 30);
  const TemporaryDirectory directory;
  const LoopedRun::Setup setup{write_flood_capture(directory.path("frames.pcap"), chosen), pages.available()};
  const auto plain = LoopedRun::weir(setup, stages(chosen.by_hand));
  const auto detecting = LoopedRun::weir(
      setup, stages("") + "detect: [{name: d, protect: 10.0.0.0/8, above: {pps: 20k}, mitigate: auto}]");
  const auto is_as_awaited = [&] {
    return detecting->ask("attacks").find(chosen.awaited) != std::string::npos;
  };
  for (const Stopwatch watch; !is_as_awaited(); detecting->take_turn()) {
    if (watch.seconds() > 20)
      throw Error("the detector did not find the flood: " + detecting->ask("attacks"));
  }
  const TurnResults results = take_turns({plain.get(), detecting.get()}, rounds);
  if (!is_as_awaited()) throw Error("the detector changed its mind: " + detecting->ask("attacks"));
  figures.begin(std::string(chosen.name), chosen.by_hand.empty() ? 1 : 2);
  figures.add({"plain_mpps", "Mpps without detect", results.mpps[0], 1});
  figures.add({"detect_mpps", "Mpps with it", results.mpps[1], 1});
  figures.add({"cost", "of the rate is lost", 1 - results.shares[1], 3, std::nullopt, chosen.most_cost});
}

}  // namespace

int run_detect(int argc, char** argv) {
  namespace po = boost::program_options;
  unsigned rounds = 21;
  bool json = false;
  po::options_description options("Usage: weir-bench detect [OPTIONS]");
  options.add_options()("rounds", po::value(&rounds)->default_value(rounds), "turns for each case");
  options.add_options()("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (rounds == 0) throw InputError("weir-bench: --rounds takes 1 or more");

  Figures figures(json ? stderr : stdout);
  for (const DetectCase& each : kDetectCases) time_detection(each, rounds, figures);
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
