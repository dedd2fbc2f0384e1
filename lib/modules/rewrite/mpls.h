#pragma once

#include "weir/pipeline/action.h"

namespace weir {

const ActionType& push_mpls_type();
const ActionType& pop_mpls_type();

}  // namespace weir
