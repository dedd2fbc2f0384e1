#pragma once

#include "weir/base/node.h"
#include "weir/config/config.h"

namespace weir {

// Adds a warning for each mask in a flower match, already read without error, that is valid but hardly meant.
void warn_of_odd_masks(const Node& match, Config& config);

}  // namespace weir
