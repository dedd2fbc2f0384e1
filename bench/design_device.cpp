#include "bench/design_device.h"

#include <fmt/core.h>
#include <rte_bus_vdev.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "bench/updates_process.h"
#include "weir/base/error.h"
#include "weir/mempool/buffer_pool.h"
#include "weir/pmd_afxdp/port.h"

namespace weir::bench {
namespace {

constexpr unsigned kDesignFrameBytes = 64;
constexpr unsigned kWaitingBuffers = 2048;  // as in AF_XDP's fill ring

std::string next_device_name() {
  static unsigned made = 0;
  return fmt::format("net_pcap_design{}", made++);
}

void write_design_capture(const std::string& path, ByteView frames) {
  const uint32_t file_header[] = {0xa1b2c3d4, 0x00040002, 0, 0, 0xffff, 1};
  const uint32_t frame_header[] = {0, 0, kDesignFrameBytes, kDesignFrameBytes};
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(file_header), sizeof file_header);
  for (size_t at = 0; at < frames.size(); at += kDesignFrameBytes) {
    file.write(reinterpret_cast<const char*>(frame_header), sizeof frame_header);
    file.write(frames.data() + at, kDesignFrameBytes);
  }
  if (!file.flush()) throw Error("cannot write " + path);
}

// Between the first two buffers.
size_t stride_of(rte_mempool* pool) {
  std::array<const char*, 2> first{};
  const auto note = [](rte_mempool* /*pool*/, void* into, void* buffer, unsigned index) {
    if (index < 2) static_cast<const char**>(into)[index] = static_cast<const char*>(buffer);
  };
  rte_mempool_obj_iter(pool, note, first.data());
  return first[1] - first[0];
}

}  // namespace

DesignDevice::DesignDevice(const DeviceShape& shape, const std::vector<Flow>& flows)
    : shape_(shape), name_(next_device_name()), pool_(nullptr, rte_mempool_free) {
  for (const Flow& flow : flows) frames_ += clash_frame(flow, kDesignFrameBytes);
  make_pool();
  if (shape.source == DeviceShape::Source::Pcap) {
    start_pcap();
  } else {
    ring_.resize(kWaitingBuffers);
    if (rte_pktmbuf_alloc_bulk(pool_.get(), ring_.data(), kWaitingBuffers) != 0)
      throw Error("the pool cannot fill the ring");
  }
  lent_ = rte_mempool_in_use_count(pool_.get());
}

DesignDevice::~DesignDevice() {
  if (shape_.source != DeviceShape::Source::Pcap) return;
  rte_eth_dev_stop(port_);
  rte_vdev_uninit(name_.c_str());
}

// As many buffers as weir has for one AF_XDP queue. Without NO_IOVA_CONTIG, DPDK would give each buffer a
// page of its own wherever pages are small, and the two strides would be the same.
void DesignDevice::make_pool() {
  const unsigned bytes = shape_.page_stride ? kXdpBufferBytes - RTE_CACHE_LINE_SIZE
                                            : sizeof(rte_mbuf) + kMetadataBytes + RTE_MBUF_DEFAULT_BUF_SIZE;
  pool_.reset(rte_mempool_create_empty(
      name_.c_str(), pool_buffers({.buffers = kBuffersPerXdpQueue}), bytes,
      shape_.cached ? RTE_MEMPOOL_CACHE_MAX_SIZE : 0, sizeof(rte_pktmbuf_pool_private), SOCKET_ID_ANY,
      RTE_MEMPOOL_F_NO_IOVA_CONTIG | (shape_.page_stride ? RTE_MEMPOOL_F_NO_SPREAD : 0)));
  if (!pool_ || rte_mempool_set_ops_byname(pool_.get(), shape_.lifo ? "stack" : "ring_mp_mc", nullptr) != 0)
    throw Error("cannot make a pool; are DPDK's stack and ring mempool drivers installed?");
  rte_pktmbuf_pool_private sizes{.mbuf_data_room_size = RTE_MBUF_DEFAULT_BUF_SIZE,
                                 .mbuf_priv_size = kMetadataBytes};
  rte_pktmbuf_pool_init(pool_.get(), &sizes);
  if (rte_mempool_populate_default(pool_.get()) < 0) throw Error("there is no memory for a pool");
  rte_mempool_obj_iter(pool_.get(), rte_pktmbuf_init, nullptr);
  if (const size_t stride = stride_of(pool_.get()); (stride == kXdpBufferBytes) != shape_.page_stride)
    throw Error(fmt::format("DPDK laid the buffers out {} bytes apart, which was not asked for", stride));
}

void DesignDevice::start_pcap() {
  const TemporaryDirectory home;
  write_design_capture(home.path("flows.pcap"), frames_);
  const std::string arguments = fmt::format("rx_pcap={},infinite_rx=1", home.path("flows.pcap"));
  const rte_eth_conf defaults{};
  if (rte_vdev_init(name_.c_str(), arguments.c_str()) != 0 ||
      rte_eth_dev_get_port_by_name(name_.c_str(), &port_) != 0 ||
      rte_eth_dev_configure(port_, 1, 1, &defaults) != 0 ||
      rte_eth_rx_queue_setup(port_, 0, kWaitingBuffers, SOCKET_ID_ANY, nullptr, pool_.get()) != 0 ||
      rte_eth_tx_queue_setup(port_, 0, kWaitingBuffers, SOCKET_ID_ANY, nullptr) != 0 ||
      rte_eth_dev_start(port_) != 0) {
    throw Error("cannot start a net_pcap device; is its driver installed?");
  }
}

unsigned DesignDevice::receive(rte_mbuf** buffers) noexcept {
  if (shape_.source == DeviceShape::Source::Ring) return receive_from_ring(buffers);
  return rte_eth_rx_burst(port_, 0, buffers, shape_.burst);
}

// The core writes the frames, as the kernel does for AF_XDP when it copies.
unsigned DesignDevice::receive_from_ring(rte_mbuf** buffers) noexcept {
  const unsigned count = shape_.burst;
  std::copy_n(&ring_[ring_at_], count, buffers);
  if (rte_pktmbuf_alloc_bulk(pool_.get(), &ring_[ring_at_], count) != 0) return 0;
  ring_at_ = (ring_at_ + count) % kWaitingBuffers;
  for (unsigned i = 0; i < count; ++i) {
    std::memcpy(rte_pktmbuf_mtod(buffers[i], void*), &frames_[frame_at_], kDesignFrameBytes);
    buffers[i]->pkt_len = kDesignFrameBytes;
    buffers[i]->data_len = kDesignFrameBytes;
    frame_at_ += kDesignFrameBytes;
    if (frame_at_ == frames_.size()) frame_at_ = 0;
  }
  return count;
}

void DesignDevice::release(rte_mbuf** buffers, unsigned count) noexcept {
  rte_mempool_put_bulk(pool_.get(), reinterpret_cast<void**>(buffers), count);
}

void DesignDevice::transmit(rte_mbuf** buffers, unsigned count) noexcept {
  const unsigned together = shape_.batched_tx ? count : 1;
  for (unsigned at = 0; at < count; at += together) rte_eth_tx_burst(port_, 0, buffers + at, together);
}

uint64_t DesignDevice::transmitted() const {
  rte_eth_stats stats{};
  if (shape_.source == DeviceShape::Source::Pcap) rte_eth_stats_get(port_, &stats);
  return stats.opackets;
}

void DesignDevice::require_no_leak() const {
  if (const unsigned used = rte_mempool_in_use_count(pool_.get()); used != lent_)
    throw Error(fmt::format("{} buffers are in use, and {} should be", used, lent_));
}

}  // namespace weir::bench
