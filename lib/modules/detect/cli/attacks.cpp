// attacks: what `detect` has found.
#include "weir/cli/daemon.h"

namespace weirctl {
namespace {

int show_attacks(const Arguments& arguments) {
  print_answer(connect_to_read(arguments).command("attacks", {{"format", format_wanted(arguments)}}));
  return 0;
}

}  // namespace

std::vector<Command> attack_commands() {
  return {{.name = "attacks",
           .help =
               "Show the attacks that `detect` has found.\nThose that go on come first, and then the latest "
               "that have ended. Each has its target, size,\nsignatures, start and end.",
           .options = {kJsonOption},
           .run = show_attacks}};
}

}  // namespace weirctl
