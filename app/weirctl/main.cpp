// weirctl: looks at a running weir and changes its rules.
#include <unistd.h>

#include <filesystem>

#include "commands.h"
#include "engine/commands.h"
#include "weir/base/error.h"
#include "weir/cli/program.h"

namespace weirctl {

// These are in the cli folders of their modules.
std::vector<Command> attack_commands();
std::vector<Command> set_commands();
std::vector<Command> conntrack_commands();
std::vector<Command> flowspec_commands();
std::vector<Command> service_commands();
std::vector<Command> capture_commands();
std::vector<Command> drops_commands();

namespace {

int hand_to_engine(const Arguments& arguments) {
  const std::filesystem::path engine =
      (std::filesystem::read_symlink("/proc/self/exe").parent_path() / WEIRCTL_ENGINE).lexically_normal();
  execv(engine.c_str(), arguments.argv);
  weir::throw_errno("cannot run " + engine.native());
}

std::vector<Command> engine_commands() {
  return {batch_command(hand_to_engine), explain_command(hand_to_engine)};
}

std::vector<Command> all_commands() {
  std::vector<Command> commands;
  for (const auto group :
       {show_commands, attack_commands, apply_commands, edit_commands, engine_commands, set_commands,
        conntrack_commands, map_commands, flowspec_commands, service_commands, capture_commands,
        drops_commands, state_commands, top_commands}) {
    for (Command& command : group()) commands.push_back(std::move(command));
  }
  return commands;
}

}  // namespace
}  // namespace weirctl

int main(int argc, char** argv) { return weirctl::run_program(argc, argv, weirctl::all_commands); }
