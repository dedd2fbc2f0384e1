#pragma once

#include "weir/telemetry/screen.h"

namespace weir::telemetry {

// The rates between two of one daemon's overviews.
View top_view(const Report& before, const Report& after);

}  // namespace weir::telemetry
