#pragma once

#include "weir/act/action.h"

namespace weir {

const ActionType& dec_ttl_type();

}  // namespace weir
