#pragma once

#include "weir/control/command.h"
#include "weir/control/reply.h"
#include "weir/modules/sets/set_store.h"

namespace weir::control {

// The commands `set`, which changes one, and `sets`, which lists them or finds an address. Both throw
// InputError.
void run_set_command(SetStore& store, const HostSpec& host, const Command& command, Reply& reply);
void run_sets_command(const SetStore& store, const Command& command, Reply& reply);

}  // namespace weir::control
