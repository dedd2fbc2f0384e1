#pragma once

#include <stop_token>

#include "weir/cls/engine/plan.h"
#include "weir/cls/engine/sample.h"

namespace weir::engine {

// Chooses tables for entries like the sample's. Any thread may call it. If stopped, it returns a poor plan at
// once.
Plan make_plan(Sample sample, const std::stop_token& stop = {});

}  // namespace weir::engine
