// conntrack: the tracked connections.
#include "weir/base/error.h"
#include "weir/cli/daemon.h"

namespace weirctl {
namespace {

int use_conntrack(const Arguments& arguments) {
  const std::string& op = arguments.words[0];
  if (op != "list" && op != "flush") throw weir::InputError("conntrack takes `list` or `flush`");
  weir::client::Client::Arguments sent = {
      {"format", format_wanted(arguments)}, {"op", op}, {"nat", arguments.has("nat") ? "1" : "0"}};
  for (const std::string_view filter : {"proto", "src", "dst", "address", "port", "state"}) {
    const auto given = arguments.options.find(filter);
    if (given == arguments.options.end()) continue;
    // A script's unset variable must not flush everything.
    if (given->second.empty()) throw weir::InputError("--" + given->first + " has no value");
    sent.emplace_back(filter, given->second);
  }
  const std::string rows = std::to_string(arguments.number("rows", 1, 100'000));
  if (arguments.has("rows")) sent.emplace_back("rows", rows);
  print_answer(
      (op == "list" ? connect_to_read(arguments) : connect_to_change(arguments)).command("conntrack", sent));
  return 0;
}

}  // namespace

std::vector<Command> conntrack_commands() {
  return {{.name = "conntrack",
           .usage = "list|flush",
           .help = "List or forget tracked connections.\nAn address or a port counts both before and after "
                   "NAT. For example:\n\n"
                   "  weirctl conntrack list --proto tcp --port 443\n"
                   "  weirctl conntrack flush --address 192.0.2.0/24",
           .least_words = 1,
           .most_words = 1,
           .options = {{"proto", "PROTOCOL", "only this protocol"},
                       {"src", "PREFIX", "only those opened from there"},
                       {"dst", "PREFIX", "only those opened to there"},
                       {"address", "PREFIX", "only those with either end there"},
                       {"port", "PORT", "only those with this port, or range, at either end"},
                       {"state", "STATE", "only new, established, closing or closed ones"},
                       {"nat", "", "only translated ones"},
                       {"rows", "N", "list at most this many (default 100, at most 100000)"},
                       kJsonOption},
           .run = use_conntrack}};
}

}  // namespace weirctl
