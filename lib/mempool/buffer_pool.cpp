#include "weir/mempool/buffer_pool.h"

#include <fmt/core.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_mbuf.h>
#include <rte_mempool.h>
#include <rte_memzone.h>
#include <sys/mman.h>

#include <cstring>
#include <fstream>

#include "weir/base/error.h"
#include "weir/packet/key.h"

namespace weir {
namespace {

constexpr unsigned kCacheBuffers = RTE_MEMPOOL_CACHE_MAX_SIZE;
constexpr unsigned kObjectHeaderBytes = RTE_CACHE_LINE_SIZE;
constexpr unsigned kKernelHeadroom = 256;  // XDP_PACKET_HEADROOM

static_assert(BufferLayout::kBeforeFrame ==
              kObjectHeaderBytes + sizeof(rte_mbuf) + RTE_PKTMBUF_HEADROOM + kKernelHeadroom);

std::string pool_name(const PoolOptions& options) { return fmt::format("weir_buffers_{}", options.number); }

int place_buffers(rte_mempool* pool, unsigned count, void* start, rte_iova_t /*iova*/, size_t /*length*/,
                  rte_mempool_populate_obj_cb_t* add, void* argument) {
  const auto& layout = *static_cast<const BufferLayout*>(pool->pool_config);
  for (unsigned i = 0; i < count; ++i) {
    void* const buffer = static_cast<char*>(start) + layout.offset(i) + pool->header_size;
    const rte_memseg* const page = rte_mem_virt2memseg(buffer, nullptr);
    add(pool, argument, buffer, page->iova + RTE_PTR_DIFF(buffer, page->addr));
    rte_mempool_ops_enqueue_bulk(pool, &buffer, 1);
  }
  return static_cast<int>(count);
}

// The name of DPDK's LIFO driver with weir's own placing of buffers, which `pool` is left without.
const char* register_driver(rte_mempool* pool) {
  static constexpr char kName[] = "weir_stack";
  if (rte_mempool_set_ops_byname(pool, "stack", nullptr) != 0)
    throw Error("DPDK has no `stack` mempool driver: install librte-mempool-stack23");
  rte_mempool_ops driver = *rte_mempool_get_ops(pool->ops_index);
  std::memcpy(driver.name, kName, sizeof kName);
  driver.populate = place_buffers;
  if (rte_mempool_register_ops(&driver) < 0)
    throw Error("DPDK has no room for another mempool driver; remove some librte-mempool packages");
  return kName;
}

// With --no-huge the EAL's memory is a shared file, which gets no transparent huge pages, so this maps other
// memory in its place. Returns whether all of that has them.
bool back_with_transparent_pages(const rte_memzone& zone) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, of Linux 6.1
  if (mmap(zone.addr, zone.len, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
      MAP_FAILED)
    throw_errno("cannot map the packet buffers");
  madvise(zone.addr, zone.len, MADV_HUGEPAGE);
  for (size_t at = 0; at < zone.len; at += BufferLayout::kHugePage) static_cast<char*>(zone.addr)[at] = 0;
  return madvise(zone.addr, zone.len, kCollapse) == 0;
}

// How many would fill the pool's memory, if it had no gaps.
size_t chunks_spanned(const PoolOptions& options) {
  return options.layout.offset(pool_buffers(options)) / options.layout.chunk + 1;
}

}  // namespace

size_t pool_buffers(const PoolOptions& options) {
  // A cache grows to twice its size before it spills. The main lcore has one too.
  return options.buffers + size_t{options.workers + 1} * (2 * kCacheBuffers + 2 * kMaxBurst);
}

size_t pool_megabytes(const PoolOptions& options) {
  return (chunks_spanned(options) * (options.layout.chunk + sizeof(void*)) >> 20) + 6;
}

bool has_transparent_huge_pages() {
  std::string choices;
  return std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), choices) &&
         choices.find("[never]") == std::string::npos;
}

void BufferPool::Release::operator()(rte_mempool* pool) const { rte_mempool_free(pool); }
void BufferPool::Release::operator()(const rte_memzone* zone) const { rte_memzone_free(zone); }

BufferPool::BufferPool(const PoolOptions& options) : options_(options) {
  if (create(options.numa_node) || create(SOCKET_ID_ANY)) return;
  throw Error(fmt::format(
      "cannot allocate {} packet buffers ({} MiB): {}. Reserve more huge pages, or give the EAL more memory, "
      "as with `--no-huge -m {}`; fewer queues need less",
      pool_buffers(options_), pool_megabytes(options_), rte_strerror(rte_errno),
      pool_megabytes(options_) + 64));
}

// net_af_xdp registers a pool with the kernel as one run of memory. An ordinary pool is not one, and the
// kernel silently discards the buffers that lie outside.
bool BufferPool::reserve(int node) {
  zone_.reset();
  const size_t bytes =
      RTE_ALIGN_CEIL(chunks_spanned(options_) * options_.layout.chunk, BufferLayout::kHugePage);
  zone_.reset(
      rte_memzone_reserve_aligned(pool_name(options_).c_str(), bytes, node, 0, BufferLayout::kHugePage));
  if (!zone_) return false;
  const bool huge = rte_eal_has_hugepages() != 0 || (!options_.for_dma && has_transparent_huge_pages() &&
                                                     back_with_transparent_pages(*zone_));
  if (huge || !options_.for_zero_copy || !options_.layout.packed) return true;
  options_.layout.packed = false;
  return reserve(node);
}

bool BufferPool::create(int node) {
  pool_.reset();
  if (!reserve(node)) return false;
  const BufferLayout& layout = options_.layout;
  pool_.reset(rte_mempool_create_empty(pool_name(options_).c_str(), pool_buffers(options_),
                                       layout.chunk - kObjectHeaderBytes, kCacheBuffers,
                                       sizeof(rte_pktmbuf_pool_private), node, RTE_MEMPOOL_F_NO_SPREAD));
  if (!pool_) return false;
  if (rte_mempool_calc_obj_size(pool_->elt_size, pool_->flags, nullptr) != layout.chunk)
    throw Error("this build of DPDK pads its buffers; use one without mempool debugging");
  static const char* const driver = register_driver(get());
  rte_mempool_set_ops_byname(get(), driver, &options_.layout);
  rte_pktmbuf_pool_init(get(), nullptr);
  const int added = rte_mempool_populate_iova(get(), static_cast<char*>(zone_->addr), zone_->iova, zone_->len,
                                              nullptr, nullptr);
  if (added < 0) {
    rte_errno = -added;
    return false;
  }
  rte_mempool_obj_iter(get(), rte_pktmbuf_init, nullptr);
  // Before DPDK 24.07 the driver takes this many chunks for the run's length, so the gaps must count too.
  pool_->populated_size = chunks_spanned(options_);
  return true;
}

uint64_t BufferPool::in_use() const { return rte_mempool_in_use_count(get()); }

uint64_t BufferPool::size() const { return pool_->size; }

}  // namespace weir
