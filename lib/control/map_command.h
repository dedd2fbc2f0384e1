#pragma once

#include "weir/control/command.h"
#include "weir/control/reply.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// Lists, reads or writes the maps of one rule. Throws InputError.
void run_map_command(Policy& policy, const Command& command, Reply& reply);

}  // namespace weir::control
