#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "weir/mempool/buffer_layout.h"

struct rte_mempool;
struct rte_memzone;

namespace weir {

struct PoolOptions {
  size_t buffers = 0;    // that the rings may hold at once; the workers' share is added
  unsigned workers = 1;  // that take buffers from it or give them back
  BufferLayout layout = BufferLayout::for_mtu();
  bool for_zero_copy = false;  // then the buffers are packed only if they get huge pages
  bool for_dma = false;        // a device reaches the buffers by the EAL's map of its memory
  int numa_node = -1;          // preferred; -1 for any
  unsigned number = 0;         // no two pools may have the same
};

// How many buffers, and how many MiB of the EAL's memory, such a pool takes.
size_t pool_buffers(const PoolOptions& options);
size_t pool_megabytes(const PoolOptions& options);

// Whether memory that asks for transparent huge pages can get them. Pools do, if the EAL has no huge pages.
bool has_transparent_huge_pages();

// Queues that share a pool forward to each other without a copy. It hands out the buffer that was
// freed last, which is the likeliest to be in cache. Lives between the EAL's start and its end.
class BufferPool {
 public:
  explicit BufferPool(const PoolOptions& options);  // throws Error, naming the memory that it needs
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;

  rte_mempool* get() const { return pool_.get(); }

  BufferLayout layout() const { return options_.layout; }
  uint64_t size() const;
  uint64_t in_use() const;  // for any thread; exact only while no worker moves buffers

 private:
  struct Release {
    void operator()(rte_mempool* pool) const;
    void operator()(const rte_memzone* zone) const;
  };

  bool reserve(int node);
  bool create(int node);

  PoolOptions options_;
  std::unique_ptr<const rte_memzone, Release> zone_;
  std::unique_ptr<rte_mempool, Release> pool_;
};

}  // namespace weir
