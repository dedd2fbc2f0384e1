// explain, on the running daemon or on a rule file.
#include "weir/replay/explain.h"

#include "commands.h"
#include "weir/cli/terminal.h"
#include "weir/config/install.h"
#include "weir/modules/route/kernel/watcher.h"

namespace weirctl {
namespace {

weir::Probe make_probe(const Arguments& arguments) {
  if (arguments.has("hex") + arguments.has("capture") + !arguments.words.empty() != 1) {
    throw weir::InputError("give the packet in one way: as FIELD=VALUE words, with --hex, or with --capture");
  }
  if (arguments.has("frame") && !arguments.has("capture")) throw weir::InputError("--frame needs --capture");
  const uint64_t frame = arguments.has("frame") ? arguments.number("frame", 1, UINT64_MAX) : 1;
  weir::Probe probe = arguments.has("hex")       ? weir::probe_from_hex(arguments.text("hex"))
                      : arguments.has("capture") ? weir::probe_from_capture(arguments.text("capture"), frame)
                                                 : weir::probe_from_fields(arguments.words);
  if (arguments.has("in-port")) {
    if (!probe.in_port.empty()) throw weir::InputError("give the port once: as in_port or with --in-port");
    probe.in_port = arguments.text("in-port");
  }
  probe.queue = static_cast<uint16_t>(arguments.number("queue", 0, weir::kMaxQueues - 1));
  return probe;
}

void explain_offline(const Arguments& arguments, const weir::Probe& probe) {
  weir::Config config;
  std::optional<weir::Policy> policy;
  try {
    config = weir::load_config(arguments.text("config"));
    policy.emplace(weir::PolicyOptions{.ports = config.port_names()});
    weir::route::read_tables_once(
        policy->part<weir::route::Routes>(), config.ports,
        [](const std::string& text) { std::fprintf(stderr, "weirctl: %s\n", text.c_str()); });
    weir::install(*policy, config);
  } catch (const weir::InputError& error) {
    throw PlacedError(error.what());
  }
  print(weir::explain(*policy, config.file.native(), config.host, probe,
                      arguments.has("json") ? weir::ExplainFormat::Json : weir::ExplainFormat::Text));
}

}  // namespace

int explain_packet(const Arguments& arguments) {
  const weir::Probe probe = make_probe(arguments);
  if (arguments.has("config")) {
    explain_offline(arguments, probe);
  } else {
    print_answer(
        connect_to_read(arguments).command("explain", {{"format", format_wanted(arguments)},
                                                       {"frame", probe.frame},
                                                       {"wire_length", std::to_string(probe.wire_length)},
                                                       {"in_port", probe.in_port},
                                                       {"queue", std::to_string(probe.queue)}}));
  }
  return 0;
}

}  // namespace weirctl
