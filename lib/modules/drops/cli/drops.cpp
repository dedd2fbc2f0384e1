// drops: the history of dropped packets.
#include <thread>

#include "weir/base/error.h"
#include "weir/cli/daemon.h"

namespace weirctl {
namespace {

int show_drops(const Arguments& arguments) {
  using namespace std::chrono_literals;
  weir::client::Client::Arguments sent = {{"format", format_wanted(arguments)}};
  for (const std::string_view filter : {"src", "dst", "rule", "stage", "since"}) {
    const auto given = arguments.options.find(filter);
    if (given == arguments.options.end()) continue;
    if (given->second.empty()) throw weir::InputError("--" + given->first + " has no value");
    sent.emplace_back(filter, given->second);
  }
  const std::string rows = std::to_string(arguments.number("rows", 1, 100'000));
  sent.emplace_back("rows", rows);
  const auto give_up =
      std::chrono::steady_clock::now() + (arguments.has("timeout") ? arguments.duration("timeout") : 60s);

  weir::client::Client client = connect_to_read(arguments);
  client.command("drops_start", sent);
  while (std::chrono::steady_clock::now() < give_up) {
    std::this_thread::sleep_for(5ms);
    const weir::client::Answer answer = client.command("drops_read");
    if (answer.output.empty()) continue;
    print_answer(answer);
    return 0;
  }
  throw weir::Error("the history of drops has not answered in time; its disk may be stuck");
}

}  // namespace

std::vector<Command> drops_commands() {
  return {{.name = "drops",
           .help = "Show what was dropped, when, and by which rule.\n"
                   "Rare drops are all kept, and floods are sampled. For example:\n\n"
                   "  weirctl drops --src 192.0.2.7 --since 24h\n"
                   "  weirctl drops --rule default --dst 203.0.113.0/24",
           .options = {{"src", "PREFIX", "only packets from this address, prefix or range"},
                       {"dst", "PREFIX", "only packets to there"},
                       {"rule", "NAME", "only what this rule dropped, or `default`, or `malformed`"},
                       {"stage", "NAME", "only what the rules of this stage dropped"},
                       {"since", "DURATION", "only this far back (default: all that is kept)"},
                       {"rows", "N", "list the latest N (default 100, at most 100000)"},
                       kJsonOption},
           .run = show_drops}};
}

}  // namespace weirctl
