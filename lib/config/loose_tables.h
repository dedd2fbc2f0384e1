// Finds the tables of u32 stages that have only one end, as a misspelt name leaves them.
#pragma once

#include "weir/config/config.h"

namespace weir {

// One for each table that has rules but no link from the stage's own rules, or links but no rules. Each as
// "FILE:LINE:COLUMN: warning: ...".
std::vector<std::string> loose_table_warnings(const Config& config);

}  // namespace weir
