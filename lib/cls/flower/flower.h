#pragma once

#include "weir/cls/stage.h"

namespace weir {
namespace engine {
struct View;
}

// Matches on named header fields. A rule's encoding is that of packet/match.h.
const StageType& flower_type();

// The tables of a classifier that a flower stage made, for measuring them.
const engine::View& flower_view(const Classifier& classifier);

}  // namespace weir
