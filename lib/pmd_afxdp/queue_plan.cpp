#include "weir/pmd_afxdp/queue_plan.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

namespace weir {
namespace {

// Sets each queue's worker to a place in `lcores`.
std::vector<PlannedQueue> spread_queues(std::span<const LinkShape> links, std::span<const Lcore> lcores) {
  size_t total = 0;
  for (const LinkShape& link : links) total += link.queues;
  const size_t share = (total + lcores.size() - 1) / lcores.size();

  std::vector<PlannedQueue> queues;
  std::vector<size_t> load(lcores.size());
  for (unsigned link = 0; link < links.size(); ++link) {
    std::vector<size_t> load_here(lcores.size());
    const auto cost = [&](unsigned lcore) {
      const bool remote = links[link].numa_node >= 0 && links[link].numa_node != lcores[lcore].numa_node;
      return std::tuple(load[lcore] >= share, remote, load[lcore], load_here[lcore]);
    };
    for (unsigned place = 0; place < links[link].queues; ++place) {
      unsigned best = 0;
      for (unsigned lcore = 1; lcore < lcores.size(); ++lcore) {
        if (cost(lcore) < cost(best)) best = lcore;
      }
      ++load[best];
      ++load_here[best];
      queues.push_back({.link = link, .place = place, .worker = best});
    }
  }
  return queues;
}

// A worker's Nth queues of all links forward to each other, so they stay together. A pool takes such groups
// for as long as they fit.
void assign_pools(std::span<const LinkShape> links, QueuePlan& plan) {
  std::map<std::pair<unsigned, unsigned>, std::vector<PlannedQueue*>> groups;  // by worker and N
  std::map<std::pair<unsigned, unsigned>, unsigned> seen;                      // by worker and link
  for (PlannedQueue& queue : plan.queues) {
    if (links[queue.link].xdp) groups[{queue.worker, seen[{queue.worker, queue.link}]++}].push_back(&queue);
  }
  size_t filled = 0;
  for (const auto& [name, group] : groups) {
    if (filled != 0 && filled + group.size() > kXdpQueuesPerPool) {
      ++plan.pools;
      filled = 0;
    }
    for (PlannedQueue* queue : group) queue->pool = plan.pools - 1;
    filled += group.size();
  }
}

unsigned choose_exit(const std::vector<PlannedQueue>& queues, const PlannedQueue& from, unsigned first,
                     unsigned senders) {
  std::optional<unsigned> own;
  // Starting at the same place bounces a packet out of its own queue, and spreads the rest.
  for (unsigned step = 0; step < senders; ++step) {
    const unsigned candidate = first + (from.place + step) % senders;
    if (queues[candidate].worker != from.worker) continue;
    if (queues[candidate].pool == from.pool) return candidate;
    if (!own) own = candidate;
  }
  return own.value_or(first + from.worker % senders);
}

}  // namespace

QueuePlan plan_queues(std::span<const LinkShape> links, std::span<const Lcore> lcores) {
  QueuePlan plan{.queues = spread_queues(links, lcores)};
  for (unsigned lcore = 0; lcore < lcores.size(); ++lcore) {
    bool used = false;
    for (PlannedQueue& queue : plan.queues) {
      if (queue.worker != lcore) continue;
      queue.worker = plan.workers.size();
      used = true;
    }
    if (used) plan.workers.push_back(lcores[lcore]);
  }
  assign_pools(links, plan);
  for (PlannedQueue& queue : plan.queues) {
    unsigned first = 0;
    for (const LinkShape& link : links) {
      queue.exits.push_back(choose_exit(plan.queues, queue, first, link.senders));
      first += link.queues;
    }
  }
  return plan;
}

}  // namespace weir
