#pragma once

#include <deque>

#include "weir/mempool/buffer_pool.h"
#include "weir/packet/port_report.h"
#include "weir/pmd_afxdp/preflight.h"
#include "weir/pmd_afxdp/queue_plan.h"

namespace weir {

// The EAL's memory for this many AF_XDP queues on this many links, at most.
size_t megabytes_for_queues(size_t queues, size_t links);

// One for all pools, so that any buffer holds any port's frames. A device gets that of zero-copy.
BufferLayout choose_layout(std::span<const CheckedPort> ports);

// The size of each pool of the plan. `device_buffers` are what the devices need.
std::vector<PoolOptions> size_pools(const QueuePlan& plan, std::span<const LinkShape> links,
                                    size_t device_buffers, BufferLayout layout);

// The pools of a plan. Any thread may read them, and gets exact counts while no worker moves buffers.
class Pools {
 public:
  explicit Pools(std::span<const PoolOptions> sizes);

  rte_mempool* at(unsigned number) const { return pools_[number].get(); }
  uint64_t in_use() const;
  BufferReport report(uint64_t receiving) const;  // `receiving` are known to be in the receive rings

 private:
  std::deque<BufferPool> pools_;
};

}  // namespace weir
