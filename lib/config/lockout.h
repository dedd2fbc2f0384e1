#pragma once

#include <optional>
#include <string>

#include "weir/config/config.h"

namespace weir {

// A warning with its place, if a rule that drops everything, or `default: drop` at `default_at`, would take
// ARP or neighbour discovery from an interface.
std::optional<std::string> find_lockout(const Config& config, Position default_at);

}  // namespace weir
