// Waiting for interfaces that do not exist yet, as at boot.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "weir/packet/port_spec.h"

namespace weir {

struct Wait {
  std::string missing;   // an interface; empty once all are there
  bool exposed = false;  // traffic may reach the others: the network is up, or should be let start
  bool holds_network =
      false;  // the wait has been long and nothing is up, so the missing one may wait for weir
};

// Returns once each port's interface exists, and each bond has its members. If the network came up without
// waiting for weir, it waits only half a minute, and leaves the complaint to the checks that follow.
//
// If it must wait, it calls `go_on` at each change of an interface, at least once a second, and at the end.
void wait_for_interfaces(std::span<const PortSpec> ports, const std::function<bool(const Wait&)>& go_on);

}  // namespace weir
