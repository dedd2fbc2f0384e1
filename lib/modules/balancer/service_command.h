#pragma once

#include "weir/control/command.h"
#include "weir/control/reply.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// `service`: shows and changes the load balancer's services. True if it has changed the backends of one.
bool run_service_command(Policy& policy, const Command& command, Reply& reply);

}  // namespace weir::control
