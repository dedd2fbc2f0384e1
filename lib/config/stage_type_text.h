#pragma once

#include "weir/base/node.h"
#include "weir/cls/stage.h"
#include "weir/pipeline/spec.h"

namespace weir {

// What a stage's `type` and `plugin` name; either may be null. Throws InputError at the place of the mistake.
const StageType* parse_stage_type(const Node* type, const Node* plugin,
                                  const std::filesystem::path& directory,
                                  std::span<const StageSpec> earlier_stages);

}  // namespace weir
