// Which worker polls each queue, which pool its buffers come from, and through which queue it sends to each
// link. A link is a device or an interface: a port has one, or one for each member of its bond.
#pragma once

#include <span>
#include <vector>

#include "weir/pmd_afxdp/eal.h"

namespace weir {

struct LinkShape {
  unsigned queues = 1;
  unsigned senders = 1;  // this many of the first queues can also send; at least one
  int numa_node = -1;
  bool xdp = false;
  bool zero_copy = false;  // it may be
  bool dma = false;        // as in PoolOptions
};

// For each AF_XDP queue, the kernel keeps some 160 bytes on each chunk of its pool. With one pool for all,
// that would grow with the square of their number.
inline constexpr unsigned kXdpQueuesPerPool = 8;

struct PlannedQueue {
  unsigned link = 0;
  unsigned place = 0;   // among the link's queues
  unsigned worker = 0;  // only this one receives from the queue and sends on it
  unsigned pool = 0;    // 0 for a device's
  // For each link, the queue (in QueuePlan::queues) by which packets from this one leave. It belongs to the
  // same worker if that has any queue there that can send, and if possible to the same pool, to spare a copy.
  std::vector<unsigned> exits;
};

struct QueuePlan {
  std::vector<Lcore> workers;        // the lcores that got a queue
  std::vector<PlannedQueue> queues;  // link by link
  unsigned pools = 1;
};

// Gives no lcore more than an even share rounded up, and within that prefers the link's NUMA node.
QueuePlan plan_queues(std::span<const LinkShape> links, std::span<const Lcore> lcores);

}  // namespace weir
