#pragma once

#include "weir/cls/engine/index.h"

namespace weir::engine {

// The index's bound for people. If it is high, this goes through the rules to name some. Writer thread only.
LookupBound describe_bound(const Index& index);

// Puts the blame for a bound on these rules, which may repeat, and of which the first are named.
void blame(LookupBound& bound, const std::vector<RuleId>& rules, std::string_view reason);

}  // namespace weir::engine
