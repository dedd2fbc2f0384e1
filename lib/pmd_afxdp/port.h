#pragma once

#include <atomic>
#include <memory>

#include "weir/packet/burst.h"
#include "weir/packet/port_report.h"
#include "weir/packet/run_spec.h"
#include "weir/pmd_afxdp/preflight.h"
#include "weir/pmd_afxdp/queue_plan.h"

struct rte_mempool;

namespace weir {

class DropMaps;
class FlowMaps;
class HostFilter;

// Where DPDK has one of a port's queues.
struct QueueAddress {
  uint16_t id = 0;  // as rules and reports number it
  uint16_t device = 0;
  uint16_t rx = 0;
  uint16_t tx = 0;
  int pass_fd = -1;       // takes frames for the host's stack; -1 if there is none
  bool reaps_tx = false;  // sent buffers come back only during a further send
};

// One port of the rule file. Making one changes no interface; destroying it undoes start(). For the control
// thread, but for refresh() and mtu().
class Port {
 public:
  virtual ~Port() = default;

  virtual PortShape shape() const = 0;
  virtual size_t buffers_needed() const = 0;

  // Returns an address for each of shape().queues.
  virtual std::vector<QueueAddress> start(rte_mempool* pool) = 0;

  // Before start() this only prepares. After it, it holds also if the process is killed.
  virtual void set_on_exit(OnExit /*choice*/) {}
  // Once every port has started. Until then, destroying it brings back the program that an earlier weir left.
  virtual void confirm_start() {}
  // Whether its XDP program is to stay after this process, or takes over from one that did.
  virtual bool outlives() const { return false; }

  // Closes the queues. Returns whether that gave their buffers back to the pool.
  virtual bool close() = 0;

  // Fills in what the driver knows. `report.queues` has an entry for each queue, whose losses it adds to.
  virtual void describe(PortReport& report) = 0;

  // Follows changes that the administrator made to the interface. One other thread may call it, after
  // start().
  virtual void refresh() {}

  // Zero once the interface is gone.
  const std::atomic<uint32_t>& mtu() const { return mtu_; }

 protected:
  std::atomic<uint32_t> mtu_ = 0;
};

struct PortContext {
  Eal& eal;
  PortIndex index;
  bool promiscuous;
  unsigned workers;  // at most
  Warn warn;
  FlowMaps* flows = nullptr;  // for a port with XDP
};

// An AF_XDP queue keeps 2048 buffers in its fill ring, and may have as many again waiting to be sent and sent
// but not yet reaped.
inline constexpr size_t kBuffersPerXdpQueue = 8192;

std::unique_ptr<Port> make_xdp_port(CheckedPort port, const HostFilter& host, const DropMaps& drops,
                                    PortContext context);
std::unique_ptr<Port> make_device_port(PortSpec spec, PortContext context);

// Throws Error("PORT: cannot `doing`: ...") if `result`, from an rte_eth function, is a negative errno.
void require_dpdk(int result, const PortSpec& port, std::string_view doing);

}  // namespace weir
