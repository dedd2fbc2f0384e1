#pragma once

#include "weir/pipeline/action.h"

namespace weir {

// Exchanges the source and destination MAC addresses.
const ActionType& swap_mac_type();

}  // namespace weir
