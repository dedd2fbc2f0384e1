#pragma once

#include "weir/pipeline/action.h"

namespace weir {

// Limits a rule's packets or bits a second: all together, or for each source, source prefix or destination.
const ActionType& police_type();

}  // namespace weir
