#include "weir/replay/replay.h"

#include <fmt/core.h>

#include "command.h"
#include "offline_policy.h"
#include "progress_line.h"
#include "weir/modules/sets/set_text.h"
#include "weir/replay/counters.h"
#include "weir/replay/in_port.h"
#include "weir/replay/probe.h"

namespace weir::app {
namespace {

ReplayResult replay_with_progress(OfflinePolicy& loaded, const Arguments& arguments) {
  ProgressLine line;
  const std::string& capture = arguments.words[1];
  return replay(loaded.policy, loaded.config, capture == "-" ? "/dev/stdin" : capture,
                {.in_port = arguments.get("in-port"),
                 .queue = arguments.has("queue") ? parse_queue(arguments.get("queue")) : uint16_t{0},
                 .trace = arguments.get("trace"),
                 .out = arguments.get("out"),
                 .progress = [&](uint64_t packets, double share) { line.update(packets, share); }});
}

void run_replay(const Arguments& arguments) {
  if (arguments.get("out") == "-")
    throw InputError("--out takes a directory, and cannot write to standard output");
  OfflinePolicy loaded(arguments.words[0], OfflinePolicy::Use::RunPackets);
  print_notes(offline_feed_notes(loaded.config));
  if (host_on_port(loaded.config, arguments.get("in-port")) != loaded.config.host) {
    print_note(
        "weir: warning: `host` does not apply, because these packets enter on a device and not an interface");
  }
  const ReplayResult result = replay_with_progress(loaded, arguments);
  const CounterOptions options{.host = result.host};
  const std::string counters =
      arguments.has("json") ? counters_json(loaded.policy, options) : counters_text(loaded.policy, options);
  if (arguments.get("trace") == "-") {
    std::fputs(counters.c_str(), stderr);
  } else {
    print_data(counters);
  }
  if (result.cut_headers > 0) {
    print_note(
        fmt::format("weir: warning: {} of the malformed packets were cut short by the capture's snap length",
                    result.cut_headers));
  }
  if (!result.damage.empty()) throw InputError(result.damage);
}

}  // namespace

Command replay_command() {
  return {.name = "replay",
          .synopsis = "FILE CAPTURE [--in-port NAME] [--queue N] [--trace OUT.jsonl] [--out DIR] [--json]",
          .summary = "run a capture through the rules, and count",
          .details =
              "Runs a capture through the rules in FILE, and prints the counters. Nothing is sent anywhere.\n"
              "CAPTURE is pcap or pcapng, gzipped or not, or - for standard input.",
          .fewest_words = 2,
          .most_words = 2,
          .options = {{"in-port", "NAME", "the port that the packets enter on (default: the first)"},
                      {"queue", "N", "the queue that they enter on (default: 0)"},
                      {"trace", "OUT.jsonl",
                       "write a line a packet, with its verdict and rule; - is standard output"},
                      {"out", "DIR", "write the frames as they leave, in a pcap file for each verdict"},
                      {"json", nullptr, "print the counters as JSON"}},
          .run = run_replay};
}

}  // namespace weir::app
