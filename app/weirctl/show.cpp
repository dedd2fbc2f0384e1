// status, stats and rules.
#include "commands.h"

namespace weirctl {
namespace {

int show(const Arguments& arguments) {
  weir::client::Client::Arguments sent = {{"format", format_wanted(arguments)}};
  if (arguments.has("all")) sent.emplace_back("all", "1");
  const weir::client::Answer answer = connect_to_read(arguments).command(arguments.command->name, sent);
  print_answer(answer);
  // Each note on a status is a fault.
  return arguments.command->name == "status" && !answer.notes.empty() ? 1 : 0;
}

}  // namespace

std::vector<Command> show_commands() {
  return {
      {.name = "status",
       .help = "Show the daemon, its ports and its stages.\nExits 0 once every queue is bound and the rules "
               "are in force, and 1 if an interface is gone, a port has a fault or a worker is hung.",
       .options = {kJsonOption},
       .run = show},
      {.name = "stats",
       .help = "Show the counters of verdicts, stages, rules, ports and queues.",
       .options = {kJsonOption, {"all", "", "list every rule, not only the busiest of a large stage"}},
       .run = show},
      {.name = "rules",
       .help = "Print the rules in force as a rule file.",
       .options = {kJsonOption},
       .run = show},
  };
}

}  // namespace weirctl
