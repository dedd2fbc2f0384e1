// The rules in force, in the order in which they win.
#pragma once

#include "weir/config/config.h"
#include "weir/control/reply.h"
#include "weir/modules/sets/set_store.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// A whole rule file. Run-time rules are marked by a comment.
void list_rules_yaml(const Policy& policy, const Config& settings, const SetStore& sets, Reply& reply);

void list_rules_json(const Policy& policy, Reply& reply);

}  // namespace weir::control
