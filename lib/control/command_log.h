#pragma once

#include "weir/control/command.h"

namespace weir::control {

// Whether a command that has succeeded was a change that the log has not heard of otherwise.
bool is_logged_change(const Command& command);

// Such as "set add banned 192.0.2.1, 192.0.2.2 for 1h".
std::string describe_command(const Command& command);

}  // namespace weir::control
