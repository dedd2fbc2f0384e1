// The checks that come before the EAL starts and before any interface is changed.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "weir/pmd_afxdp/nic_plan.h"
#include "weir/pmd_afxdp/warn.h"

namespace weir {

struct CheckedPort {
  PortSpec spec;
  // For an `iface` port only.
  NicFacts nic;
  NicPlan plan;

  bool is_xdp() const { return !spec.iface.empty(); }
};

// Throws, with the remedy, unless each interface exists, suits its port, may be used by this process, and is
// free. Waits a few seconds for a weir that is still going away.
std::vector<CheckedPort> check_ports(std::span<const PortSpec> ports, const Warn& warn);

}  // namespace weir
