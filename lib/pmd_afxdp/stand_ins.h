#pragma once

#include <set>

#include "weir/pmd_afxdp/filtered_link.h"

namespace weir {

// Filters the interfaces of ports that cannot start yet, since one of them is missing. Each gets the program
// that `on_exit` would keep, with no sockets, and the start takes that over. It needs no EAL. For one thread.
class StandIns {
 public:
  // Throws unless this process may bind interfaces. Changes none. `on_exit` is not `Open`. `control` is the
  // whole path of the socket that this weir will have.
  StandIns(std::vector<PortSpec> ports, const HostSpec& host, OnExit on_exit, std::string control, Warn warn);

  // The policy goes into these before filter_new() is called.
  std::function<void()> prepare_host(const HostSpec& host) { return host_.prepare(host); }
  KernelPlans& kernel_plans() { return plans_; }
  conntrack::HostTracker& host_tracker() { return tracker_; }

  // Attaches a program to each interface that exists and has none. Trouble is only a warning.
  void filter_new();
  // Takes the filter off the ports' interfaces, whichever weir left it.
  void lift() const;

 private:
  const std::shared_ptr<XdpProgram>& program_for(PortIndex port, bool in_bond);
  void filter(PortIndex port, const Link& link, bool in_bond);

  const std::vector<PortSpec> ports_;
  const OnExit on_exit_;
  const std::string control_;
  const Warn warn_;
  HostFilter host_;
  PlanMaps plans_;
  TcTracker tracker_;
  std::map<std::pair<PortIndex, bool>, std::shared_ptr<XdpProgram>> programs_;
  std::set<std::string> said_;
};

}  // namespace weir
