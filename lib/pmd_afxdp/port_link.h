#pragma once

#include <optional>

#include "weir/netdev/host_tap.h"
#include "weir/pmd_afxdp/link_sockets.h"

namespace weir {

// One interface of an XDP port, and what has become of it. One that was there at the start has sockets. One
// that came later has none, and XDP sends its frames to the port's TAP. For one thread at a time.
class PortLink {
 public:
  // `number` is its place among the port's links, or nothing if it came late.
  PortLink(std::unique_ptr<FilteredLink> filter, const PortContext& context, std::optional<unsigned> number);

  // Both attach the program. `tap` is the port's. A member of a bond has another for `pass`, so that the
  // bond sees its frames come in as ever.
  std::vector<QueueAddress> start(std::span<rte_mempool* const> pools, const HostTap& tap, bool in_bond);
  void start_late(const HostTap& tap);
  void close();

  // Reads the interface anew, and logs what has changed. `bond` is the index of the port's, or 0.
  void refresh(unsigned bond, const HostTap& tap);

  FilteredLink& filter() const { return *filter_; }
  const Link& link() const { return latest_; }
  bool is_gone() const { return gone_; }
  bool is_late() const { return !sockets_; }
  bool is_active() const { return active_; }  // its frames count as the port's
  bool is_up() const { return !gone_ && latest_.carrier; }
  bool can_send() const;
  XdpMode mode() const { return sockets_ ? sockets_->mode() : XdpMode::Generic; }

  // `queues` are this link's.
  void describe(PortReport& report, std::span<QueueReport> queues) const;

 private:
  void note_start();
  void choose_tap(const HostTap& tap) const;
  void note_queue_count();

  const std::unique_ptr<FilteredLink> filter_;
  std::optional<HostTap> own_tap_;
  std::optional<LinkSockets> sockets_;
  std::vector<uint16_t> tapped_queues_;
  Link at_start_;
  Link latest_;
  unsigned queue_count_;
  uint64_t carrier_losses_ = 0;
  bool gone_ = false;
  bool active_ = true;
};

// How many queues a TAP needs to have one with the number of each bound queue.
unsigned tap_queues(const NicPlan& plan);

}  // namespace weir
