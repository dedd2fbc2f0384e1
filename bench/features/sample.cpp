// weir-bench sample: the pipeline's rate while `weirctl capture` takes one packet in 1,000, beside its rate
// with no sampling. The worker has one core; the control thread and weirctl share another.
#include <emmintrin.h>
#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <thread>

#include "bench/commands.h"
#include "bench/options.h"
#include "bench/served_policy.h"
#include "bench/updates/updates_process.h"
#include "weir/replay/capture.h"
#include "weir/telemetry/report.h"

namespace weir::bench {
namespace {

constexpr unsigned kSampleOneIn = 1000;
constexpr double kMostSamplingCost = 0.03;

constexpr double kLinkBitsPerSecond = 100e9;

struct SampleCase {
  std::string_view name;
  size_t rules;
  unsigned frame_size;
  bool by_action;  // the rules have `sample`; otherwise the capture asks for one in N
  std::vector<std::string> options;
};

struct SampleResult {
  double plain_mpps = 0;
  double sampled_mpps = 0;
  double cost = 0;  // the share of the rate that is lost
  uint64_t packets = 0;
  uint64_t samples = 0;  // that reached the file
};

std::string with_sample_actions(std::string rules) {
  const std::string action = fmt::format("actions: [{{sample: {}}}], ", kSampleOneIn);
  for (size_t at = 0; (at = rules.find("verdict:", at)) != std::string::npos; at += action.size() + 1)
    rules.insert(at, action);
  return rules;
}

// weirctl writes the file's header once the daemon has begun to sample.
void await_capture(const std::string& file, const Child& reader) {
  std::error_code absent;
  for (const Stopwatch watch; std::filesystem::file_size(file, absent) == 0 || absent;) {
    if (watch.seconds() > 10) throw Error("weirctl capture did not start: " + reader.output());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

uint64_t frames_in_capture(const std::string& file) {
  uint64_t frames = 0;
  CaptureReader reader(file);
  for (CapturedFrame frame; reader.next(frame);) ++frames;
  return frames;
}

// Two policies take turns lap by lap, so that the machine's moods reach both alike.
SampleResult time_sampling(const SampleCase& chosen, unsigned seconds) {
  const std::vector<Flow> flows = scattered_flows(chosen.rules);
  std::vector<Tuple> tuples(kMostFlows);
  for (size_t n = 0; n < kMostFlows; ++n) tuples[n] = tuple_of(flows[n % flows.size()]);
  std::shuffle(tuples.begin(), tuples.end(), std::mt19937(1));
  MemoryRing ring(chosen.frame_size);

  const TemporaryDirectory directory;
  const std::string rules = clash_rule_file("flower", flows, "{name: in, device: net_null0}");
  ServedPolicy plain(rules, directory.path("plain"));
  ServedPolicy sampled(chosen.by_action ? with_sample_actions(rules) : rules, directory.path("sampled"));

  const std::string file = directory.path("samples.pcapng");
  std::vector<std::string> command = {"weirctl",
                                      "--control",
                                      directory.path("sampled"),
                                      "capture",
                                      "--write",
                                      file,
                                      "--max-size",
                                      "10G",
                                      "--for",
                                      fmt::format("{}ms", seconds * 1000 + 500)};
  command.insert(command.end(), chosen.options.begin(), chosen.options.end());
  pin_to_core(1);
  Child reader(command);
  pin_to_core(0);
  await_capture(file, reader);

  std::vector<double> plain_times, sampled_times, kept;
  for (const Stopwatch watch; watch.seconds() < seconds;) {
    const bool plain_first = kept.size() % 2 == 0;
    if (plain_first) plain_times.push_back(plain.lap(ring, tuples));
    sampled_times.push_back(sampled.lap(ring, tuples));
    if (!plain_first) plain_times.push_back(plain.lap(ring, tuples));
    kept.push_back(plain_times.back() / sampled_times.back());
    // Frames in memory come faster than any link could bring them, and than a disk takes their samples.
    const double bits = static_cast<double>(kept.size() * kMostFlows) * (chosen.frame_size + 24) * 8;
    while (watch.seconds() < bits / kLinkBitsPerSecond) _mm_pause();
  }
  reader.wait();
  const SampleResult result{kMostFlows / median(plain_times) / 1e6, kMostFlows / median(sampled_times) / 1e6,
                            1 - median(kept), kept.size() * kMostFlows, frames_in_capture(file)};
  // Samples that were never taken would cost nothing.
  if (result.samples * kSampleOneIn < result.packets * 9 / 10)
    throw Error(fmt::format("only {} of {} packets were captured", result.samples, result.packets));
  return result;
}

}  // namespace

int run_sample(int argc, char** argv) {
  namespace po = boost::program_options;
  unsigned seconds = 3;
  bool json = false;
  po::options_description options("Usage: weir-bench sample [OPTIONS]");
  auto add = options.add_options();
  add("seconds", po::value(&seconds)->default_value(seconds), "for each case");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (seconds == 0 || seconds > 60) throw InputError("weir-bench: --seconds takes 1 to 60");

  const std::string one_in = fmt::format("--one-in={}", kSampleOneIn);
  const SampleCase cases[] = {{"one-in", 1, 64, false, {one_in}},
                              {"one-in", 1, 1514, false, {one_in}},
                              {"one-in", 1000, 64, false, {one_in}},
                              {"filter", 1, 64, false, {one_in, "--rule=r0", "--verdict=drop", "udp"}},
                              {"action", 1, 64, true, {"--sampled"}},
                              {"action", 1000, 1514, true, {"--sampled"}}};
  std::FILE* const table = json ? stderr : stdout;
  fmt::print(table, "{:<8}{:>6}{:>7}{:>12}{:>14}{:>9}{:>7}\n", "by", "rules", "bytes", "plain Mpps",
             "sampled Mpps", "samples", "cost");
  Report report;
  Report& rows = report.list("cases");
  double worst = 0;
  for (const SampleCase& each : cases) {
    const SampleResult result = time_sampling(each, seconds);
    worst = std::max(worst, result.cost);
    fmt::print(table, "{:<8}{:>6}{:>7}{:>12.1f}{:>14.1f}{:>9}{:>6.1f}%\n", each.name, each.rules,
               each.frame_size, result.plain_mpps, result.sampled_mpps, result.samples, 100 * result.cost);
    std::fflush(table);

    Report& row = rows.object();
    row.add("by", each.name);
    row.add("rules", each.rules);
    row.add("frame_size", each.frame_size);
    row.add("plain_mpps", Decimal{result.plain_mpps, 3});
    row.add("sampled_mpps", Decimal{result.sampled_mpps, 3});
    row.add("packets", result.packets);
    row.add("samples", result.samples);
    row.add("cost", Decimal{result.cost, 4});
  }
  const bool met = worst < kMostSamplingCost;
  fmt::print(table, "one in {} costs {:.1f}% at worst (target: under {:.0f}%): {}\n", kSampleOneIn,
             100 * worst, 100 * kMostSamplingCost, met ? "met" : "missed");
  report.add("worst_cost", Decimal{worst, 4});
  report.add("targets_met", met);
  if (json) fmt::print("{}", report.json());
  return 0;
}

}  // namespace weir::bench
