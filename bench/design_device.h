#pragma once

#include <memory>

#include "bench/clash_workload.h"
#include "weir/packet/key.h"

struct rte_mbuf;
struct rte_mempool;

namespace weir::bench {

inline constexpr unsigned kMetadataBytes = 64;  // that every buffer has free behind its mbuf

// The defaults are weir's own choices for AF_XDP.
struct DeviceShape {
  // net_pcap takes a buffer just when it has a frame for it. Cards and AF_XDP keep a ring of buffers waiting,
  // so even the one freed last is not written until the ring has come round.
  enum class Source : uint8_t { Pcap, Ring };
  Source source = Source::Pcap;
  bool lifo = true;
  bool cached = true;
  bool page_stride = true;
  unsigned burst = kMaxBurst;
  bool batched_tx = true;
};

// A pool, and a device that gives 64-byte frames of the flows in turn for ever. The EAL must be running, and
// only its main thread may use this.
class DesignDevice {
 public:
  DesignDevice(const DeviceShape& shape, const std::vector<Flow>& flows);
  ~DesignDevice();
  DesignDevice(const DesignDevice&) = delete;
  DesignDevice& operator=(const DesignDevice&) = delete;

  unsigned receive(rte_mbuf** buffers) noexcept;
  void release(rte_mbuf** buffers, unsigned count) noexcept;
  void transmit(rte_mbuf** buffers, unsigned count) noexcept;  // only on net_pcap, which counts and frees

  uint64_t transmitted() const;
  void require_no_leak() const;

 private:
  void make_pool();
  void start_pcap();
  unsigned receive_from_ring(rte_mbuf** buffers) noexcept;

  const DeviceShape shape_;
  const std::string name_;
  Bytes frames_;
  std::unique_ptr<rte_mempool, void (*)(rte_mempool*)> pool_;
  uint16_t port_ = 0;
  std::vector<rte_mbuf*> ring_;
  size_t ring_at_ = 0;
  size_t frame_at_ = 0;
  unsigned lent_ = 0;  // buffers that the device holds between bursts
};

}  // namespace weir::bench
