#pragma once

#include "weir/pipeline/action.h"

namespace weir {

inline constexpr uint32_t kMaxSampleRate = 1'000'000'000;

// `sample: N` offers one in N of a rule's packets to captures. It changes nothing, so a rule with no other
// action may be decided in the kernel.
const ActionType& sample_type();

}  // namespace weir
