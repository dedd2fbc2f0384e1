#pragma once

#include "weir/pipeline/action.h"

namespace weir {

// Adds an outer tag. Drops a frame that has two already, since no stage could parse it.
const ActionType& push_vlan_type();

// Removes the outer tag. A frame without one stays as it is.
const ActionType& pop_vlan_type();

}  // namespace weir
