// Sends on one of net_af_xdp's sockets, in the driver's stead. The driver's own way counts a frame as sent
// once it is in the ring, spins for as long as a queue is stopped, and in zero-copy mode never wakes a card
// whose sending has an interrupt of its own.
#pragma once

#include <algorithm>

#include "weir/base/counter.h"
#include "weir/netdev/xdp_socket.h"

struct rte_mbuf;
struct rte_mempool;

namespace weir {

// For the queue's worker, but for the counters.
class SocketSender {
 public:
  // `pool` and `ring`, the size of the TX ring, are those that the socket was set up with.
  SocketSender(int socket, uint32_t ring, bool zero_copy, rte_mempool* pool);

  // Takes the first buffers, as many as it has room for, and returns how many.
  unsigned send(rte_mbuf** buffers, unsigned count) noexcept;
  // Wakes the driver if frames wait, and takes back the buffers that it has done with. A card that is reset
  // gives its frames back unsent, so without `link_up` they count as dropped.
  void tend(bool link_up) noexcept;

  Traffic sent() const noexcept { return sent_.get(); }
  uint64_t dropped() const noexcept { return dropped_.get(); }
  uint64_t finished() const noexcept { return sent().packets + dropped(); }
  uint64_t waiting() const noexcept {
    const uint64_t done = finished();
    return std::max(taken_.get(), done) - done;
  }

 private:
  rte_mbuf* make_sendable(rte_mbuf* buffer) const noexcept;
  void wake_card() noexcept;
  void push_copies() noexcept;
  void reap(bool sent, bool newest_was_dropped) noexcept;

  const int socket_;
  const uint32_t ring_;  // a power of two
  const bool zero_copy_;
  rte_mempool* const pool_;
  char* const first_buffer_;  // a descriptor says how far its own lies behind this one
  const SendingRings rings_;
  Counter taken_;
  TrafficCounter sent_;
  Counter dropped_;
};

}  // namespace weir
