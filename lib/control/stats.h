// The policy's counters and the ports' together: what `weirctl stats` prints.
#pragma once

#include <string>

#include "weir/packet/port_report.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// The text lists only the busiest rules of a large stage, unless `all_rules` is set.
std::string stats_text(const Policy& policy, const PortsReport& ports, bool all_rules = false);
std::string stats_json(const Policy& policy, const PortsReport& ports, bool brief = false);

}  // namespace weir::control
