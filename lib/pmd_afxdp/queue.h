// One queue of a port on the packet path. Only its own worker receives from it and sends on it. Another
// worker with packets for it hands them over through a ring that just those two share, so nobody locks.
#pragma once

#include <atomic>
#include <deque>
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
  // The same for copies of them, in buffers from the pool.
  void send_copies(const Burst& burst, PacketMask packets) noexcept;

 private:
  friend class Queue;
  struct FreeRing {
    void operator()(rte_ring* ring) const;
  };

  bool may_leave(const Burst& burst, unsigned packet, uint32_t mtu) noexcept;
  void hand_in(rte_mbuf** buffers, unsigned count, uint64_t bytes) noexcept;

  Queue& queue_;
  const unsigned worker_;
  std::unique_ptr<rte_ring, FreeRing> handover_;  // null for the queue's own worker
  Counter full_;
  Counter too_big_;
  Counter gone_;
};

class alignas(64) Queue final : public CopySink {
 public:
  Queue(PortIndex port, const QueueAddress& address, const std::atomic<uint32_t>& mtu, unsigned worker,
        rte_mempool* pool);

  // Before the workers start: packets from this queue to the next port in turn leave through `exit`.
  void add_exit(Queue& exit);

  void receive(Burst& burst) noexcept;
  void dispatch(Burst& burst) noexcept;
  void send_copies(const Burst& burst, PacketMask packets, PortIndex port) noexcept override;

  // Sends what other workers handed over, and takes back the buffers that have been sent.
  void flush() noexcept;

  // Both for any thread.
  QueueReport report() const;
  uint64_t packets_moved() const noexcept { return received_.get().packets + sent_.get().packets; }

 private:
  friend class Outlet;
  void send_handed_over() noexcept;
  void transmit(rte_mbuf** buffers, unsigned count, uint64_t bytes) noexcept;
  void pass(const Burst& burst, PacketMask packets) noexcept;
  void release(Burst& burst, PacketMask packets) noexcept;

  const PortIndex port_;
  const QueueAddress address_;
  const std::atomic<uint32_t>& mtu_;
  const unsigned worker_;
  rte_mempool* const pool_;
  std::vector<Outlet*> exits_;        // by port
  std::deque<Outlet> outlets_;        // into this queue
  std::vector<rte_ring*> handovers_;  // of those outlets

  // The worker writes from here on, so other workers' reads stay on the lines above.
  alignas(64) bool plain_ = true;  // each buffer of the last burst is whole, unshared and from the pool
  unsigned polls_until_reap_ = 1;
  TrafficCounter received_;
  TrafficCounter sent_;
  Counter full_;
  Counter pass_failed_;
};

}  // namespace weir
