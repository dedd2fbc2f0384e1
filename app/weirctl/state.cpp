// state and sync.
#include "commands.h"

namespace weirctl {
namespace {

int show_state(const Arguments& arguments) {
  print_answer(arguments.words.empty()
                   ? connect_to_read(arguments).command("state", {{"format", format_wanted(arguments)}})
                   : connect_to_change(arguments).command("state", {{"op", arguments.words[0]}}));
  return 0;
}

int wait_for_disk(const Arguments& arguments) {
  connect_to_read(arguments).command("sync");
  return 0;
}

}  // namespace

std::vector<Command> state_commands() {
  return {
      {.name = "state",
       .usage = "[forget]",
       .help = "Show how saving goes, and which saved changes are kept aside.\n"
               "Those are changes that the rule file has no room for; `forget` discards them.",
       .most_words = 1,
       .options = {kJsonOption},
       .run = show_state},
      {.name = "sync", .help = "Wait until every change so far is saved.", .run = wait_for_disk},
  };
}

}  // namespace weirctl
