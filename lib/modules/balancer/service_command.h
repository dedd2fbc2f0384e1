#pragma once

#include "weir/control/daemon_part.h"

namespace weir::control {

// `service`: shows and changes the load balancer's services.
std::vector<CommandSpec> service_commands(DaemonContext& daemon);

}  // namespace weir::control
