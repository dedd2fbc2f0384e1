#pragma once

#include "weir/cls/stage.h"

namespace weir {

// Matches on named header fields. A rule's encoding is that of packet/match.h.
const StageType& flower_type();

}  // namespace weir
