// The actions that need connection tracking: snat, dnat and ct_commit.
#pragma once

#include "weir/pipeline/action.h"

namespace weir {

const ActionType& snat_type();
const ActionType& dnat_type();
const ActionType& ct_commit_type();

}  // namespace weir
