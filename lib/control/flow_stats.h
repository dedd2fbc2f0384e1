// The flow table's part of `weirctl stats`. Both are empty if no port has XDP.
#pragma once

#include <string>

#include "weir/pipeline/policy.h"

namespace weir::control {

std::string flow_stats_text(const Policy& policy);  // whole lines; none until a flow has been busy
std::string flow_stats_json(const Policy& policy);  // a member, with a comma before it

}  // namespace weir::control
