#pragma once

#include "weir/modules/drops/record.h"

namespace weir::drops {

std::string findings_text(const Findings& found);
std::string findings_json(const Findings& found);

}  // namespace weir::drops
