#include "weir/mempool/buffer_pool.h"

#include <fmt/core.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_mbuf.h>
#include <rte_mempool.h>
#include <rte_memzone.h>

#include <algorithm>

#include "weir/base/error.h"
#include "weir/packet/key.h"

namespace weir {
namespace {

constexpr const char* kLifoOps = "stack";
constexpr unsigned kCacheBuffers = RTE_MEMPOOL_CACHE_MAX_SIZE;
constexpr unsigned kObjectHeaderBytes = RTE_CACHE_LINE_SIZE;
constexpr unsigned kKernelHeadroom = 256;        // XDP_PACKET_HEADROOM
constexpr unsigned kOrdinaryBufferBytes = 2560;  // with DPDK's padding, at most

static_assert(kXdpFrameBytes == kXdpBufferBytes - kObjectHeaderBytes - sizeof(rte_mbuf) -
                                    RTE_PKTMBUF_HEADROOM - kKernelHeadroom);

std::string pool_name(const PoolOptions& options) { return fmt::format("weir_buffers_{}", options.number); }

}  // namespace

size_t pool_buffers(const PoolOptions& options) {
  // A cache grows to twice its size before it spills. The main lcore has one too.
  return options.buffers + size_t{options.workers + 1} * (2 * kCacheBuffers + 2 * kMaxBurst);
}

size_t pool_megabytes(const PoolOptions& options) {
  const size_t each = (options.for_xdp ? kXdpBufferBytes : kOrdinaryBufferBytes) + sizeof(void*);
  return (pool_buffers(options) * each >> 20) + 4;
}

void BufferPool::Release::operator()(rte_mempool* pool) const { rte_mempool_free(pool); }
void BufferPool::Release::operator()(const rte_memzone* zone) const { rte_memzone_free(zone); }

BufferPool::BufferPool(const PoolOptions& options) {
  for (const int node : {options.numa_node, SOCKET_ID_ANY}) {
    if (options.for_xdp ? create_single_run(options, node) : create_ordinary(options, node)) {
      if (options.for_xdp) require_single_run();
      return;
    }
  }
  throw Error(fmt::format(
      "cannot allocate {} packet buffers ({} MiB): {}. Reserve more huge pages, or give the EAL more memory, "
      "as with `--no-huge -m {}`; fewer queues need less",
      pool_buffers(options), pool_megabytes(options), rte_strerror(rte_errno), pool_megabytes(options) + 64));
}

// net_af_xdp registers the pool with the kernel as one gap-free run of equal buffers. An ordinary pool is not
// one, and the kernel silently discards the buffers that lie outside.
bool BufferPool::create_single_run(const PoolOptions& options, int node) {
  pool_.reset();
  zone_.reset();
  const size_t count = pool_buffers(options);
  const bool physical = options.for_dma && rte_eal_has_hugepages() != 0 && rte_eal_iova_mode() == RTE_IOVA_PA;
  zone_.reset(rte_memzone_reserve_aligned(pool_name(options).c_str(), count * kXdpBufferBytes, node,
                                          physical ? RTE_MEMZONE_IOVA_CONTIG : 0, kXdpBufferBytes));
  if (!zone_ || !create_empty(options, kXdpBufferBytes - kObjectHeaderBytes, node, RTE_MEMPOOL_F_NO_SPREAD))
    return false;
  return finish_filling(rte_mempool_populate_iova(get(), static_cast<char*>(zone_->addr), zone_->iova,
                                                  zone_->len, nullptr, nullptr));
}

// With a stride of one page, all headers fall into the same few cache sets. Only AF_XDP needs that stride.
bool BufferPool::create_ordinary(const PoolOptions& options, int node) {
  // DPDK keeps each buffer inside a page, which on small pages makes that very stride. Only physical
  // addresses need that.
  const unsigned flags =
      rte_eal_has_hugepages() != 0 || rte_eal_iova_mode() == RTE_IOVA_PA ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG;
  pool_.reset();
  if (!create_empty(options, sizeof(rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE, node, flags)) return false;
  return finish_filling(rte_mempool_populate_default(get()));
}

bool BufferPool::create_empty(const PoolOptions& options, unsigned element_bytes, int node, unsigned flags) {
  pool_.reset(rte_mempool_create_empty(pool_name(options).c_str(), pool_buffers(options), element_bytes,
                                       kCacheBuffers, sizeof(rte_pktmbuf_pool_private), node, flags));
  if (!pool_) return false;
  if (rte_mempool_set_ops_byname(get(), kLifoOps, nullptr) != 0) {
    throw Error("DPDK has no `stack` mempool driver: install librte-mempool-stack23");
  }
  rte_pktmbuf_pool_init(get(), nullptr);
  return true;
}

bool BufferPool::finish_filling(int added) {
  if (added < 0) {
    rte_errno = -added;
    return false;
  }
  rte_mempool_obj_iter(get(), rte_pktmbuf_init, nullptr);
  return true;
}

void BufferPool::require_single_run() const {
  struct Walk {
    const char* start;
    size_t misplaced = 0;
  } walk{static_cast<const char*>(zone_->addr)};
  const auto visit = [](rte_mempool* pool, void* state, void* buffer, unsigned index) {
    auto& seen = *static_cast<Walk*>(state);
    if (buffer != seen.start + size_t{index} * kXdpBufferBytes + pool->header_size) ++seen.misplaced;
  };
  rte_mempool_obj_iter(get(), visit, &walk);
  if (walk.misplaced != 0 || pool_->nb_mem_chunks != 1 || pool_->populated_size != pool_->size ||
      rte_mempool_calc_obj_size(pool_->elt_size, pool_->flags, nullptr) != kXdpBufferBytes) {
    throw Error(
        "this build of DPDK does not lay buffers out one to a page, which AF_XDP needs; "
        "use one without mempool debugging");
  }
}

uint64_t BufferPool::in_use() const { return rte_mempool_in_use_count(get()); }

uint64_t BufferPool::size() const { return pool_->size; }

}  // namespace weir
