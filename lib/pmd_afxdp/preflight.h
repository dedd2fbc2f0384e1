// The checks that come before the EAL starts and before any interface is changed.
#pragma once

#include <linux/capability.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weir/netdev/claim.h"
#include "weir/netdev/nic_plan.h"
#include "weir/netdev/warn.h"

namespace weir {

struct CheckedPort {
  PortSpec spec;
  // For an `iface` port only.
  NicFacts nic;
  NicPlan plan;
  std::unique_ptr<Claim> claim;

  bool is_xdp() const { return !spec.iface.empty(); }
};

// Throws, with the remedy, unless each interface exists, suits its port, may be used by this process, and is
// free, or holds only the program that `on_exit` kept. Waits a few seconds for a weir that is still going
// away.
std::vector<CheckedPort> check_ports(std::span<const PortSpec> ports, const Warn& warn);

// The rest are the parts that change nothing.
std::pair<unsigned, unsigned> kernel_version();
NicFacts gather_facts(const PortSpec& port);  // throws InputError if there is no such interface
std::string no_such_interface(const std::string& name);

bool has_capability(unsigned capability);
std::string missing_capabilities();  // of those that binding an interface needs, with commas between
bool can_lock_memory();

inline constexpr std::string_view kUnreachableProgram =
    "it has an XDP program of another weir, which is running or pinned out of sight, as in another mount "
    "namespace or by a later release; stop that weir, or run its `weir cleanup`";

}  // namespace weir
