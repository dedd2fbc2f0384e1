// The rules in force, in the order in which they win.
#pragma once
#include "weir/control/daemon_part.h"

namespace weir::control {

// A whole rule file. Run-time rules are marked by a comment.
void list_rules_yaml(const Policy& policy, const Config& settings, const DaemonParts& parts, Reply& reply);

void list_rules_json(const Policy& policy, Reply& reply);

}  // namespace weir::control
