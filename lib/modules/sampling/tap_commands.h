#pragma once

#include "weir/control/command_table.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// Captures and top talkers. Each belongs to a connection, and ends with it. The client fetches what has
// gathered, so the daemon never waits for a reader or a disk.
std::vector<CommandSpec> tap_commands(Policy& policy);

}  // namespace weir::control
