#pragma once

#include "weir/cli/daemon.h"

namespace weirctl {

// Each is a file's group of commands.
std::vector<Command> show_commands();
std::vector<Command> apply_commands();
std::vector<Command> edit_commands();
std::vector<Command> map_commands();
std::vector<Command> state_commands();
std::vector<Command> top_commands();

}  // namespace weirctl
