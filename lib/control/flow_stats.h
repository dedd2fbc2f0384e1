// The flow table's part of `weirctl stats`.
#pragma once

#include <string>

#include "weir/pipeline/policy.h"
#include "weir/telemetry/report.h"

namespace weir::control {

std::string flow_stats_text(const Policy& policy);  // whole lines; none until a flow has been busy
Report flow_stats_report(const FlowReport& flows);

}  // namespace weir::control
