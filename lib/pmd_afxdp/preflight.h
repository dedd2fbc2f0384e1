// The checks that come before the EAL starts and before any interface is changed.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "weir/netdev/claim.h"
#include "weir/netdev/nic_plan.h"
#include "weir/netdev/warn.h"

namespace weir {

// An interface that is to get an XDP program.
struct CheckedLink {
  PortSpec spec;  // with this interface's name
  NicFacts nic;
  NicPlan plan;
  std::unique_ptr<Claim> claim;
  bool may_be_zero_copy = false;
};

struct CheckedPort {
  PortSpec spec;
  // For an `iface` port only.
  Link link;
  std::vector<CheckedLink> links;  // that interface, or the members of that bond

  bool is_xdp() const { return !spec.iface.empty(); }
};

// Throws, with the remedy, unless each interface exists, suits its port, may be used by this process, and is
// free, or holds only the program that `on_exit` kept. Waits a few seconds for a weir that is still going
// away.
std::vector<CheckedPort> check_ports(std::span<const PortSpec> ports, const Warn& warn);

// The same for an interface that has come since the start, and gets no sockets.
CheckedLink check_late_link(const PortSpec& port, const Link& link, const Warn& warn);

// The same for one that gets only a stand-in.
CheckedLink check_held_link(const PortSpec& port, const Link& link, const Warn& warn);

void require_means_to_bind();  // the kernel and the privileges

std::string refusal_of_devices(size_t devices);  // empty if DPDK has room for them

// The interfaces that get a port's program: the members of its bond, or else its own.
std::vector<Link> links_to_bind(const PortSpec& port, const Link& link);

}  // namespace weir
