#pragma once

#include "weir/config/config.h"
#include "weir/pipeline/policy.h"

namespace weir {

// Puts the file's layout and rules into a policy that has none yet, in one transaction. Throws InputError
// with a line, "FILE:LINE:COLUMN: ...", for each rule that the policy refuses.
void install(Policy& policy, const Config& config);

}  // namespace weir
