#pragma once

#include "weir/control/command.h"
#include "weir/control/reply.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// `service`: shows and changes the load balancer's services.
void run_service_command(Policy& policy, const Command& command, Reply& reply);

}  // namespace weir::control
