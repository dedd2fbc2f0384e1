#pragma once

#include "weir/base/node.h"
#include "weir/telemetry/screen.h"

namespace weir::monitor {

// The rates between two of one daemon's answers to `top`.
View top_view(const Node& before, const Node& after);

}  // namespace weir::monitor
