#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

struct rte_mempool;
struct rte_memzone;

namespace weir {

// AF_XDP's buffers are one page each, and this much of a page is left for the frame.
inline constexpr unsigned kXdpBufferBytes = 4096;
inline constexpr unsigned kXdpFrameBytes = 3520;

struct PoolOptions {
  size_t buffers = 0;    // that the rings may hold at once; the workers' share is added
  unsigned workers = 1;  // that take buffers from it or give them back
  bool for_xdp = false;  // some port is an AF_XDP port
  bool for_dma = false;  // some port is a DPDK device, which may need physical addresses
  int numa_node = -1;    // preferred; -1 for any
  unsigned number = 0;   // no two pools may have the same
};

// How many buffers, and how many MiB of the EAL's memory, such a pool takes.
size_t pool_buffers(const PoolOptions& options);
size_t pool_megabytes(const PoolOptions& options);

// Queues that share a pool forward to each other without a copy. It hands out the buffer that was
// freed last, which is the likeliest to be in cache. Lives between the EAL's start and its end.
class BufferPool {
 public:
  explicit BufferPool(const PoolOptions& options);  // throws Error, naming the memory that it needs

  rte_mempool* get() const { return pool_.get(); }

  uint64_t size() const;
  uint64_t in_use() const;  // for any thread; exact only while no worker moves buffers

 private:
  struct Release {
    void operator()(rte_mempool* pool) const;
    void operator()(const rte_memzone* zone) const;
  };

  bool create_single_run(const PoolOptions& options, int node);
  bool create_ordinary(const PoolOptions& options, int node);
  bool create_empty(const PoolOptions& options, unsigned element_bytes, int node, unsigned flags);
  bool finish_filling(int added);
  void require_single_run() const;

  std::unique_ptr<const rte_memzone, Release> zone_;
  std::unique_ptr<rte_mempool, Release> pool_;
};

}  // namespace weir
