#pragma once

#include "weir/pmd_afxdp/filtered_link.h"

namespace weir {

// The AF_XDP sockets on an interface's queues, which net_af_xdp's devices hold. For the control thread.
class LinkSockets {
 public:
  // `number` tells the port's links apart.
  LinkSockets(FilteredLink& link, const PortContext& context, unsigned number)
      : link_(link), context_(context), number_(number) {}
  ~LinkSockets() { close(); }
  LinkSockets(const LinkSockets&) = delete;
  LinkSockets& operator=(const LinkSockets&) = delete;

  // Once the program is attached. Takes a pool for each queue, and returns an address for each.
  std::vector<QueueAddress> open(std::span<rte_mempool* const> pools);
  void close();  // before the program is detached

  XdpMode mode() const { return mode_; }  // as obtained
  Losses losses(size_t place) const;

 private:
  uint16_t start_device(const std::vector<uint16_t>& queues, std::span<rte_mempool* const> pools);
  void bind_queue(uint16_t device, uint16_t place, uint16_t queue, rte_mempool* pool);
  void check_sockets();

  FilteredLink& link_;
  const PortContext& context_;
  const unsigned number_;
  XdpMode mode_ = XdpMode::Auto;
  std::vector<uint16_t> devices_;
  std::vector<int> sockets_;  // the driver's, one a queue
};

}  // namespace weir
