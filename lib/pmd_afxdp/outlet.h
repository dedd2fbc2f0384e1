// The way from a worker to a port. Only a queue's own worker sends on it. Another worker with packets for it
// hands them over through a ring that just those two share, so nobody locks.
#pragma once

#include <memory>
#include <vector>

#include "weir/base/counter.h"
#include "weir/pmd_afxdp/port.h"

struct rte_mbuf;
struct rte_ring;

namespace weir {

class Queue;

inline constexpr unsigned kHandoverBuffers = 2048;  // of one ring

// One worker's way into a queue. Only that worker sends through it.
class alignas(64) Outlet {
 public:
  Outlet(Queue& queue, unsigned worker);

  // Takes the buffers of `packets`. Those that cannot be sent are counted and freed.
  void send(Burst& burst, PacketMask packets) noexcept;
  // The same for copies of them, in buffers from `pool`.
  void send_copies(const Burst& burst, PacketMask packets, rte_mempool* pool) noexcept;
  // For when no link of the port can send. It leaves the buffers alone.
  void send_by_kernel(const Burst& burst, PacketMask packets) noexcept;

  unsigned worker() const { return worker_; }
  rte_ring* handover() const { return handover_.get(); }  // null for the queue's own worker
  void add_to(QueueReport& report) const;                 // for any thread

 private:
  struct FreeRing {
    void operator()(rte_ring* ring) const;
  };

  bool may_leave(const Burst& burst, unsigned packet, uint32_t mtu) noexcept;
  void hand_in(rte_mbuf** buffers, unsigned count, uint64_t bytes) noexcept;

  Queue& queue_;
  const PortPaths& paths_;
  const unsigned worker_;
  std::unique_ptr<rte_ring, FreeRing> handover_;
  Counter full_;
  Counter too_big_;
  Counter dropped_;
  TrafficCounter sent_by_kernel_;
};

// One queue's way to a port: an outlet for each of the port's links. Belongs to the queue's worker.
struct Exit {
  const PortPaths* paths = nullptr;
  uint32_t own_link = 0;  // the bit of the link that the packets came by, if it is this port's
  int pass_fd = -1;       // for frames from this port that go to the host
  std::vector<Outlet*> outlets;

  // As Outlet's. Each flow keeps to one link.
  void send(Burst& burst, PacketMask packets) const noexcept;
  void send_copies(const Burst& burst, PacketMask packets, rte_mempool* pool) const noexcept;
};

}  // namespace weir
