#pragma once

#include "weir/cls/stage.h"

namespace weir {

// Matches values under masks at offsets, with tc's linked tables. A rule's encoding is that of match.h.
const StageType& u32_type();

}  // namespace weir
