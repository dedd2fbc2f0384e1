#pragma once

#include "weir/telemetry/report.h"

namespace weir::telemetry {

// Every figure that has a metric, in Prometheus's text format, version 0.0.4.
std::string prometheus_text(const Report& report);

}  // namespace weir::telemetry
