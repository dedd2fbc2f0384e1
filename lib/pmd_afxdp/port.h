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

class PlanMaps;
class FlowMaps;
class HostFilter;
class TcTracker;

// Where one of a port's queues is.
struct QueueAddress {
  uint16_t id = 0;  // as rules and reports number it
  uint16_t device = 0;
  uint16_t rx = 0;
  uint16_t tx = 0;
  bool gives_plain_buffers = true;  // whole, unshared, and from the queue's pool
  // The rest is for AF_XDP.
  int socket = -1;
  bool zero_copy = false;
  bool leaves_checksums = false;
  uint16_t ring = 0;  // entries of the socket's RX ring, and of its TX ring
  int pass_fd = -1;   // a TAP's queue that takes frames for the host's stack
  int tap_fd = -1;    // one where XDP leaves what no socket takes; such frames are passed through it too
};

// How a port can be reached just now. Its watcher writes this, and the workers read it. A link is an
// interface or device whose queues are bound: a port has one, or one for each member of its bond.
struct PortPaths {
  static constexpr unsigned kMostLinks = 32;
  std::atomic<uint32_t> mtu = 0;
  std::atomic<bool> up = true;
  std::atomic<uint32_t> senders = 1;  // a bit for each link that can send
  std::atomic<uint32_t> standby = 0;  // a bit for each link whose frames are to be ignored
  // While no link can send, frames go through a packet socket to the interface with this index, if it is not
  // 0.
  std::atomic<int> kernel_index = 0;
  int kernel_socket = -1;
};

// One port of the rule file. Making one changes no interface; destroying it undoes start(). For the control
// thread, but for refresh() and paths().
class Port {
 public:
  virtual ~Port() = default;

  virtual std::vector<LinkShape> links() const = 0;
  // Beside kBuffersPerXdpQueue for each AF_XDP queue. They come from the first pool.
  virtual size_t buffers_needed() const { return 0; }

  // Takes a pool for each queue of each link in turn, and returns an address for each.
  virtual std::vector<QueueAddress> start(std::span<rte_mempool* const> pools) = 0;

  // Before start() this only prepares. After it, it holds also if the process is killed.
  virtual void set_on_exit(OnExit /*choice*/) {}
  // Once every port has started. Until then, destroying it brings back the program that an earlier weir left.
  virtual void confirm_start() {}
  // Whether its XDP program is to stay after this process, or takes over from one that did.
  virtual bool outlives() const { return false; }

  // Closes the queues. Returns whether that gave their buffers back to the pool.
  virtual bool close() = 0;

  // Fills in what the driver knows. `report.queues` comes with an entry for each address of start().
  virtual void describe(PortReport& report) = 0;

  // Follows changes to the interface, and returns whether to look again soon. One other thread may call it,
  // after start().
  virtual bool refresh() { return false; }

  // For the thread that calls refresh(). Why the port cannot be served until weir starts again, if so.
  virtual std::string reason_to_restart() const { return {}; }

  // Likewise. `link` and `queue` are one of the addresses of start().
  virtual void set_hung(unsigned /*link*/, uint16_t /*queue*/, bool /*hung*/) {}

  // Likewise. Deferred interrupts speed up busy workers, and delay what XDP passes to the host.
  virtual void set_busy(bool /*busy*/) {}

  const PortPaths& paths() const { return paths_; }

 protected:
  PortPaths paths_;
};

struct PortContext {
  Eal& eal;
  PortIndex index;
  bool promiscuous;
  unsigned workers;  // at most
  Warn warn;
  unsigned largest_mtu;  // that the buffers hold
  // For a port with XDP.
  std::string control;
  const HostFilter* host = nullptr;
  const PlanMaps* plans = nullptr;
  FlowMaps* flows = nullptr;
  TcTracker* tracker = nullptr;
};

// An AF_XDP queue keeps 2048 buffers in its fill ring, and may have as many again waiting to be sent and sent
// but not yet reaped.
inline constexpr size_t kBuffersPerXdpQueue = 8192;

std::unique_ptr<Port> make_xdp_port(CheckedPort port, PortContext context);
std::unique_ptr<Port> make_device_port(PortSpec spec, PortContext context);

// Throws Error("PORT: cannot `doing`: ...") if `result`, from an rte_eth function, is a negative errno.
void require_dpdk(int result, const PortSpec& port, std::string_view doing);

}  // namespace weir
