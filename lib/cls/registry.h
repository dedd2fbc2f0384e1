#pragma once

#include <vector>

#include "weir/cls/stage.h"

namespace weir {

// Null if there is no such type.
const StageType* find_stage_type(std::string_view name);
std::vector<std::string_view> stage_type_names();

}  // namespace weir
