#pragma once

#include "weir/control/daemon_part.h"
#include "weir/modules/sets/set_store.h"

namespace weir::control {

// `set`, which changes one, and `sets`, which lists them or finds an address.
std::vector<CommandSpec> set_commands(SetStore& store, DaemonContext& daemon);

}  // namespace weir::control
