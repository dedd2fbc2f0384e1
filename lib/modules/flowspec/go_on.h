#pragma once

#include "weir/pipeline/action.h"

namespace weir::flowspec {

// Has the stage look for a further rule, as a route with the terminal bit asks. The pipeline carries it out.
const ActionType& go_on_type();

}  // namespace weir::flowspec
