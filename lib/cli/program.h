#pragma once

#include "weir/cli/arguments.h"

namespace weirctl {

// Runs the command that the arguments name, reports its failure, and returns the exit status.
int run_program(int argc, char** argv, std::vector<Command> (*make_commands)());

}  // namespace weirctl
