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

// These are in the cli folders of their modules.
std::vector<Command> set_commands();
std::vector<Command> conntrack_commands();
std::vector<Command> service_commands();
std::vector<Command> capture_commands();

}  // namespace weirctl
