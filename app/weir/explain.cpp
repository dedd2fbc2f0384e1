#include "weir/replay/explain.h"

#include "command.h"
#include "offline_policy.h"
#include "weir/base/text.h"
#include "weir/modules/sets/set_text.h"
#include "weir/replay/in_port.h"

namespace weir::app {
namespace {

Probe probe_of(const Arguments& arguments) {
  const auto fields = std::span(arguments.words).subspan(1);
  if (int{!fields.empty()} + int{arguments.has("hex")} + int{arguments.has("capture")} != 1) {
    throw InputError("give the packet in one way: as FIELD=VALUE..., with --hex, or with --capture");
  }
  if (arguments.has("capture")) {
    const auto number = parse_number(arguments.has("frame") ? arguments.get("frame") : "1");
    if (!number) throw InputError("--frame takes a number, counted from 1");
    return probe_from_capture(arguments.get("capture"), *number);
  }
  if (arguments.has("frame")) throw InputError("--frame goes with --capture");
  return arguments.has("hex") ? probe_from_hex(arguments.get("hex")) : probe_from_fields(fields);
}

void run_explain(const Arguments& arguments) {
  OfflinePolicy loaded(arguments.words[0], OfflinePolicy::Use::RunPackets);
  print_notes(offline_feed_notes(loaded.config));
  try {
    Probe probe = probe_of(arguments);
    if (arguments.has("in-port")) probe.in_port = arguments.get("in-port");
    if (arguments.has("queue")) probe.queue = parse_queue(arguments.get("queue"));
    print_data(explain(loaded.policy, arguments.words[0], host_on_port(loaded.config, probe.in_port), probe,
                       arguments.has("json") ? ExplainFormat::Json : ExplainFormat::Text));
  } catch (const InputError& error) {
    throw InputError(std::string("weir explain: ") + error.what());
  }
}

}  // namespace

Command explain_command() {
  return {.name = "explain",
          .synopsis = "FILE (FIELD=VALUE... | --hex BYTES | --capture CAPTURE [--frame N]) [--json]",
          .summary = "show what the rules do with one packet, and why",
          .details =
              "Follows one packet through the rules in FILE: each stage, the rule that matches, and the "
              "verdict.\n"
              "The fields are those of a match. For example:\n\n"
              "  weir explain rules.yaml src_ip=192.0.2.7 ip_proto=udp dst_port=53",
          .fewest_words = 1,
          .most_words = SIZE_MAX,
          .options = {{"hex", "BYTES", "the Ethernet frame, in hex"},
                      {"capture", "CAPTURE", "take the packet from this capture"},
                      {"frame", "N", "which of its frames, counted from 1 (default: 1)"},
                      {"in-port", "NAME", "the port that the packet enters on (default: the first)"},
                      {"queue", "N", "the queue that it enters on (default: 0)"},
                      {"json", nullptr, "print JSON"}},
          .run = run_explain};
}

}  // namespace weir::app
