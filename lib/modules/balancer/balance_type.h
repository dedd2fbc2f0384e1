// The `balance` action as rules name it.
#pragma once

#include "weir/pipeline/action.h"

namespace weir {

// Its argument is the service's name.
const ActionType& balance_type();

std::string unknown_service_message(std::string_view name, std::span<const std::string_view> known);

}  // namespace weir
