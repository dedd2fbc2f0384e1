#pragma once

#include "weir/pipeline/action.h"

namespace weir {

const ActionType& dec_ttl_type();

}  // namespace weir
