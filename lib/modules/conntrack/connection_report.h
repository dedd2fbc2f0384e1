// Connection tracking in counters and explanations.
#pragma once

#include <string>

#include "weir/pipeline/policy.h"

namespace weir {

// Each is empty unless the policy tracks connections. The JSON is a member with a comma before it.
std::string connection_figures_text(const Policy& policy);
std::string connection_figures_json(const Policy& policy);

// What the policy's last trial found of its packet's connections.
std::string trial_connections_text(const Policy& policy);
std::string trial_connections_json(const Policy& policy);

}  // namespace weir
