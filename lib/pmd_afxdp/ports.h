#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "weir/packet/port_report.h"
#include "weir/packet/run_spec.h"
#include "weir/pmd_afxdp/preflight.h"
#include "weir/pmd_afxdp/worker_queues.h"
#include "weir/xdp/plan.h"

namespace weir {

class FlowMaps;
namespace conntrack {
class HostTracker;
}

// The live ports, with the EAL, their buffers and their workers' threads. A process can have them once.
class Ports {
 public:
  // Starts the EAL and prepares everything, but changes no interface. `ports` come from check_ports.
  // `control` is the path of the control socket, which tells this weir's kept programs from another's.
  Ports(std::vector<CheckedPort> ports, const HostSpec& host, std::vector<std::string> eal_arguments,
        std::string control, Warn warn);
  ~Ports();  // puts the interfaces back as they were
  Ports(const Ports&) = delete;
  Ports& operator=(const Ports&) = delete;

  unsigned workers() const;
  // Those that only an earlier rule file had. run() lifts their filter.
  std::span<const std::string> former_interfaces() const;
  KernelPlans* kernel_plans();             // null if no port has XDP
  FlowMaps* flow_maps();                   // likewise
  conntrack::HostTracker* host_tracker();  // likewise

  // Is told, on a thread of its own and again each second, why the ports need a new process.
  using Restart = std::function<void(const std::string& reason)>;

  // Binds every queue. Then runs `work` once for each worker, on its lcore, and `control` beside them. When
  // `control` ends, the workers' ports say stop, and the queues are closed. Once only, on the thread that
  // made this.
  void run(const std::function<void(unsigned worker, WorkerQueues& ports)>& work,
           const std::function<void()>& control, const Restart& restart);

  // Both before run(), or for `control`. If set_run throws, some ports may have changed.
  void set_run(const RunSpec& run);
  // With `on_exit: hold`, has the programs go with this process after all.
  void lift();
  // Whether an XDP program is to stay after this process, or takes over from one that did.
  bool outlives() const;

  // These two are for `control`, and report() also for after run(), when it gives the last reading.
  PortsReport report() const;
  std::function<void()> prepare_host(const HostSpec& host);  // as HostFilter's

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace weir
