#pragma once

#include "weir/control/command_table.h"
#include "weir/modules/conntrack/tracking.h"

namespace weir::control {

// `conntrack`: lists and flushes connections.
std::vector<CommandSpec> conntrack_commands(conntrack::Tracking& tracking);

}  // namespace weir::control
