#include "weir/pmd_afxdp/queue_plan.h"

#include <algorithm>
#include <tuple>

namespace weir {
namespace {

// Sets each queue's worker to a place in `lcores`.
std::vector<PlannedQueue> spread_queues(std::span<const PortShape> ports, std::span<const Lcore> lcores) {
  size_t total = 0;
  for (const PortShape& port : ports) total += port.queues;
  const size_t share = (total + lcores.size() - 1) / lcores.size();

  std::vector<PlannedQueue> queues;
  std::vector<size_t> load(lcores.size());
  for (unsigned port = 0; port < ports.size(); ++port) {
    std::vector<size_t> load_here(lcores.size());
    const auto cost = [&](unsigned lcore) {
      const bool remote = ports[port].numa_node >= 0 && ports[port].numa_node != lcores[lcore].numa_node;
      return std::tuple(load[lcore] >= share, remote, load[lcore], load_here[lcore]);
    };
    for (unsigned place = 0; place < ports[port].queues; ++place) {
      unsigned best = 0;
      for (unsigned lcore = 1; lcore < lcores.size(); ++lcore) {
        if (cost(lcore) < cost(best)) best = lcore;
      }
      ++load[best];
      ++load_here[best];
      queues.push_back({.port = port, .place = place, .worker = best});
    }
  }
  return queues;
}

unsigned choose_exit(const std::vector<PlannedQueue>& queues, const PlannedQueue& from, unsigned first,
                     unsigned senders) {
  // Starting at the same place bounces a packet out of its own queue, and spreads the rest.
  for (unsigned step = 0; step < senders; ++step) {
    const unsigned candidate = first + (from.place + step) % senders;
    if (queues[candidate].worker == from.worker) return candidate;
  }
  return first + from.worker % senders;
}

}  // namespace

QueuePlan plan_queues(std::span<const PortShape> ports, std::span<const Lcore> lcores) {
  QueuePlan plan{.queues = spread_queues(ports, lcores)};
  for (unsigned lcore = 0; lcore < lcores.size(); ++lcore) {
    bool used = false;
    for (PlannedQueue& queue : plan.queues) {
      if (queue.worker != lcore) continue;
      queue.worker = plan.workers.size();
      used = true;
    }
    if (used) plan.workers.push_back(lcores[lcore]);
  }
  for (PlannedQueue& queue : plan.queues) {
    unsigned first = 0;
    for (const PortShape& port : ports) {
      queue.exits.push_back(choose_exit(plan.queues, queue, first, port.senders));
      first += port.queues;
    }
  }
  return plan;
}

}  // namespace weir
