#pragma once

#include "weir/control/command.h"
#include "weir/control/reply.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// Lists or flushes tracked connections. Server thread only.
void run_conntrack_command(Policy& policy, const Command& command, Reply& reply);

}  // namespace weir::control
