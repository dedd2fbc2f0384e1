#pragma once

#include "weir/act/action.h"

namespace weir {

// Exchanges the source and destination MAC addresses.
const ActionType& swap_mac_type();

}  // namespace weir
