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
                                  .layout = {}});
}

BufferLayout choose_layout(std::span<const CheckedPort> ports) {
  bool all_copy = true;
  bool packed = true;
  unsigned mtu = 0;
  unsigned least_chunk = 0;
  for (const CheckedPort& port : ports) {
    all_copy = all_copy && port.is_xdp();
    for (const CheckedLink& link : port.links) {
      mtu = std::max({mtu, port.link.mtu, link.nic.link.mtu});
      if (!link.may_be_zero_copy) continue;
      all_copy = false;
      packed = packed && !link.nic.scattered_dma;
      least_chunk = std::max(least_chunk, link.plan.least_chunk);
    }
  }
  // Beside the kernel's copy, large buffers cost next to nothing, and the MTU can rise without a restart.
  if (all_copy) return {};
  return {BufferLayout::for_mtu(mtu, least_chunk).chunk, packed};
}

std::vector<PoolOptions> size_pools(const QueuePlan& plan, std::span<const LinkShape> links,
                                    size_t device_buffers, BufferLayout layout) {
  std::vector<PoolOptions> pools(plan.pools);
  std::vector<std::set<unsigned>> workers(plan.pools);
  std::set<std::tuple<unsigned, unsigned, unsigned>> handovers;  // pool, worker and exit
  pools[0].buffers = device_buffers;
  for (const PlannedQueue& queue : plan.queues) {
    PoolOptions& pool = pools[queue.pool];
    const LinkShape& link = links[queue.link];
    pool.for_zero_copy = pool.for_zero_copy || link.zero_copy;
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
  const bool has_dma = std::ranges::any_of(links, &LinkShape::dma);
  for (unsigned number = 0; number < plan.pools; ++number) {
    pools[number].number = number;
    pools[number].workers = workers[number].size();
    pools[number].for_dma = has_dma;
    pools[number].layout = layout;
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
