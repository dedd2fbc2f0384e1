// Which worker polls each queue, and through which queue it sends to each port.
#pragma once

#include <span>
#include <vector>

#include "weir/pmd_afxdp/eal.h"

namespace weir {

struct PortShape {
  unsigned queues = 1;
  unsigned senders = 1;  // this many of the first queues can also send; at least one
  int numa_node = -1;
};

struct PlannedQueue {
  unsigned port = 0;
  unsigned place = 0;   // among the port's queues
  unsigned worker = 0;  // only this one receives from the queue and sends on it
  // For each port, the queue (in QueuePlan::queues) by which packets from this one leave. It belongs to the
  // same worker if that has any queue there that can send.
  std::vector<unsigned> exits;
};

struct QueuePlan {
  std::vector<Lcore> workers;        // the lcores that got a queue
  std::vector<PlannedQueue> queues;  // port by port
};

// Gives no lcore more than an even share rounded up, and within that prefers the port's NUMA node.
QueuePlan plan_queues(std::span<const PortShape> ports, std::span<const Lcore> lcores);

}  // namespace weir
