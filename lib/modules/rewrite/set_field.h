#pragma once

#include "weir/pipeline/action.h"

namespace weir {

// Its argument is a match (see packet/match.h) whose terms are the new values, each exact or under a mask.
const ActionType& set_field_type();

// {mark: N} is short for {set: {mark: N}}, and has the same argument.
const ActionType& mark_type();

}  // namespace weir
