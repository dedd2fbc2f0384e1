#pragma once

#include "weir/import/ovs/translation.h"

namespace weir::ovs {

// A stage for each table, in order. Every rule has its final verdict.
std::vector<DraftStage> table_stages(const Bridge& bridge, const MarkLayout& marks, Listener& listener);

}  // namespace weir::ovs
