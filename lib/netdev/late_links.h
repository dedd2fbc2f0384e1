// Waiting for interfaces that do not exist yet, as at boot.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "weir/packet/port_spec.h"

namespace weir {

// Returns once each port's interface exists, and each bond has its members. Once the network is up it waits
// only half a minute, and leaves the complaint to the checks that follow.
//
// `waiting` is called at least once a second with the name of a missing interface. `holds_network` says that
// the wait has been long and no interface is up, so the missing one may be waiting for weir.
void wait_for_interfaces(std::span<const PortSpec> ports,
                         const std::function<void(const std::string& name, bool holds_network)>& waiting);

}  // namespace weir
