#include "weir/pmd_afxdp/pools.h"

#include <algorithm>
#include <set>

#include "weir/pmd_afxdp/outlet.h"

namespace weir {
namespace {

constexpr size_t kSpareMegabytes = 128;

}  // namespace

// At worst each queue has a pool and a worker of its own, and a ring to each other link.
size_t megabytes_for_queues(size_t queues, size_t links) {
  const size_t others = std::max<size_t>(links, 1) - 1;
  return kSpareMegabytes +
         queues * pool_megabytes({.buffers = kBuffersPerXdpQueue + others * kHandoverBuffers,
                                  .workers = static_cast<unsigned>(1 + others),
                                  .for_xdp = true});
}

std::vector<PoolOptions> size_pools(const QueuePlan& plan, std::span<const LinkShape> links,
                                    size_t device_buffers) {
  std::vector<PoolOptions> pools(plan.pools);
  std::vector<std::set<unsigned>> workers(plan.pools);
  std::set<std::tuple<unsigned, unsigned, unsigned>> handovers;  // pool, worker and exit
  pools[0].buffers = device_buffers;
  for (const PlannedQueue& queue : plan.queues) {
    PoolOptions& pool = pools[queue.pool];
    const LinkShape& link = links[queue.link];
    pool.for_xdp = pool.for_xdp || link.xdp;
    if (link.xdp) pool.buffers += kBuffersPerXdpQueue;
    if (pool.numa_node < 0) pool.numa_node = link.numa_node;
    for (const unsigned exit : queue.exits) {
      const PlannedQueue& to = plan.queues[exit];
      workers[queue.pool].insert({queue.worker, to.worker});
      if (to.worker != queue.worker && handovers.emplace(queue.pool, queue.worker, exit).second)
        pool.buffers += kHandoverBuffers;
    }
  }
  // Any buffer may come to be sent by a device.
  const bool has_device = std::ranges::any_of(links, [](const LinkShape& link) { return !link.xdp; });
  for (unsigned number = 0; number < plan.pools; ++number) {
    pools[number].number = number;
    pools[number].workers = workers[number].size();
    pools[number].for_dma = has_device;
  }
  return pools;
}

Pools::Pools(std::span<const PoolOptions> sizes) {
  for (const PoolOptions& size : sizes) pools_.emplace_back(size);
}

uint64_t Pools::in_use() const {
  uint64_t used = 0;
  for (const BufferPool& pool : pools_) used += pool.in_use();
  return used;
}

BufferReport Pools::report(uint64_t receiving) const {
  uint64_t total = 0;
  for (const BufferPool& pool : pools_) total += pool.size();
  const uint64_t used = in_use();
  receiving = std::min(receiving, used);
  return {.total = total, .free = total - used, .receiving = receiving, .in_flight = used - receiving};
}

}  // namespace weir
