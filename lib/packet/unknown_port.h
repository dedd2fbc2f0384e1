#pragma once

#include "weir/packet/burst.h"

namespace weir {

// Where `route` forwards to offline, on a machine that does not have the routes.
inline constexpr PortIndex kUnknownPort = kMaxPorts - 1;

constexpr bool goes_by_unknown_route(Verdict verdict, PortIndex out_port, size_t ports) {
  return verdict == Verdict::Forward && out_port >= ports;
}

}  // namespace weir
