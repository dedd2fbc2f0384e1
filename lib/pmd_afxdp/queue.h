// One queue of a port on the packet path. Only its own worker receives from it and sends on it.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "weir/pmd_afxdp/outlet.h"
#include "weir/pmd_afxdp/socket_sender.h"
#include "weir/pmd_afxdp/tap_reader.h"

namespace weir {

struct QueuePlace {
  unsigned number = 0;  // among the queues of all ports
  PortIndex port = 0;
  unsigned link = 0;  // among the port's
  unsigned worker = 0;
};

class alignas(64) Queue final : public CopySink {
 public:
  Queue(const QueuePlace& place, const QueueAddress& address, const PortPaths& paths, rte_mempool* pool);

  // Before the workers start, once for each link of each port in turn: packets for it leave through `exit`.
  void add_exit(Queue& exit);

  void receive(Burst& burst) noexcept;
  void dispatch(Burst& burst) noexcept;
  void send_copies(const Burst& burst, PacketMask packets, PortIndex port) noexcept override;
  void send_by_verdict(const Burst& burst, PacketMask packets) noexcept override;
  uint32_t mtu(PortIndex port) const noexcept override;
  bool is_up(PortIndex port) const noexcept override;
  // Takes the buffers, which hold that many bytes.
  void transmit(rte_mbuf** buffers, unsigned count, uint64_t bytes) noexcept;

  // Sends what other workers handed over, and takes back the buffers that have been sent.
  void flush() noexcept;
  // Makes the next receive() look at the TAP too, which takes a system call.
  void look_at_tap() noexcept { tap_turns_ = std::max(tap_turns_, tap_ ? 1U : 0U); }

  // These are for any thread.
  const QueuePlace& place() const { return place_; }
  unsigned number() const { return place_.number; }
  unsigned worker() const { return place_.worker; }
  const PortPaths& paths() const { return paths_; }
  QueueReport report() const;
  Traffic ignored() const { return ignored_.get(); }  // came while its link was on standby
  uint64_t packets_moved() const noexcept { return received_.get().packets + taken_.get().packets; }

 private:
  unsigned receive_from_kernel(Burst& burst) noexcept;
  unsigned receive_from_tap(Burst& burst) noexcept;
  void send_handed_over() noexcept;
  void pass(const Burst& burst, PacketMask packets, int tap) noexcept;
  void release(Burst& burst, PacketMask packets) noexcept;

  const QueuePlace place_;
  const QueueAddress address_;
  const PortPaths& paths_;
  rte_mempool* const pool_;
  std::vector<Exit> exits_;           // by port
  std::deque<Outlet> outlets_;        // into this queue
  std::vector<rte_ring*> handovers_;  // of those outlets
  std::unique_ptr<TapReader> tap_;

  // The worker writes from here on, so other workers' reads stay on the lines above.
  alignas(64) bool plain_ = true;  // each buffer of the last burst is whole, unshared and from the pool
  bool from_tap_ = false;          // the last burst
  unsigned tap_turns_ = 0;         // how many more times to look at the TAP in vain
  unsigned polls_ = 0;
  TrafficCounter received_;
  TrafficCounter taken_;  // by the driver, for sending
  TrafficCounter ignored_;
  Counter full_;
  Counter pass_failed_;
  std::optional<SocketSender> sender_;
};

}  // namespace weir
