// The policy's counters and the ports' together: what `weirctl stats` prints.
#pragma once

#include <string>

#include "weir/packet/port_report.h"
#include "weir/pipeline/policy.h"
#include "weir/telemetry/report.h"

namespace weir::control {

// The text lists only the busiest rules of a large stage, unless `all_rules` is set.
std::string stats_text(const Policy& policy, const PortsReport& ports, bool all_rules = false);
// Without the counters of each rule; see counters_json.
Report stats_report(const Policy& policy, const PortsReport& ports, bool brief = false);

}  // namespace weir::control
