#pragma once

#include "weir/control/command_table.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// `map`: lists, reads and writes the maps of one rule.
std::vector<CommandSpec> map_commands(Policy& policy);

}  // namespace weir::control
