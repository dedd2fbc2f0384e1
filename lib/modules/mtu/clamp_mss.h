#pragma once

#include "weir/pipeline/action.h"

namespace weir {

const ActionType& clamp_mss_type();

}  // namespace weir
