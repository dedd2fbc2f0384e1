// flowspec: the routes that `weir flowspec` has received.
#include "weir/cli/daemon.h"

namespace weirctl {
namespace {

int list_flowspec(const Arguments& arguments) {
  const std::string stage = arguments.text("stage");
  const std::string rows = std::to_string(arguments.number("rows", 1, 10'000'000));
  print_answer(
      connect_to_read(arguments).command("flowspec", {{"op", "list"},
                                                      {"format", format_wanted(arguments)},
                                                      {"stage", stage},
                                                      {"rows", rows},
                                                      {"left_out", arguments.has("left-out") ? "1" : "0"}}));
  return 0;
}

}  // namespace

std::vector<Command> flowspec_commands() {
  return {{.name = "flowspec",
           .help = "Show the FlowSpec routes in the order in which they win, with their counters.",
           .options = {{"stage", "NAME", "only the routes of this stage"},
                       {"left-out", "", "only those that are not in force"},
                       {"rows", "N", "list at most this many (default 1000, and all in JSON)"},
                       kJsonOption},
           .run = list_flowspec}};
}

}  // namespace weirctl
