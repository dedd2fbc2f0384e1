#include "weir/pmd_afxdp/link_sockets.h"

#include <fmt/core.h>
#include <rte_bus_vdev.h>
#include <rte_ethdev.h>
#include <rte_log.h>
#include <rte_version.h>

#include <algorithm>

#include "weir/base/error.h"
#include "weir/netdev/privileges.h"
#include "weir/netdev/xdp_socket.h"

namespace weir {
namespace {

// The driver gives a socket's TX ring the size of its RX ring, whatever it is asked for.
uint16_t socket_ring(const FilteredLink& link) {
  return link.may_be_zero_copy() ? kLargestZeroCopyRing : kCopyRing;
}

}  // namespace

std::vector<QueueAddress> LinkSockets::open(std::span<rte_mempool* const> pools) {
  mode_ = link_.is_generic() ? XdpMode::Generic : XdpMode::Native;
  std::vector<QueueAddress> addresses;
  for (const std::vector<uint16_t>& queues : link_.plan().devices) {
    const uint16_t device = start_device(queues, pools.subspan(addresses.size()));
    for (uint16_t i = 0; i < static_cast<uint16_t>(queues.size()); ++i) {
      const int socket = sockets_[addresses.size()];
      addresses.push_back({queues[i], device, i, i, true, socket, is_zero_copy(socket),
                           link_.plan().leaves_checksums && !link_.is_generic(), socket_ring(link_)});
    }
  }
  check_sockets();
  return addresses;
}

// Closing a device removes whatever XDP program the interface has. The driver is denied the right to, and its
// complaint about that is not shown.
void LinkSockets::close() {
  if (!devices_.empty()) rte_log_set_level_pattern("pmd.net.af_xdp", RTE_LOG_CRIT);
  for (const uint16_t device : devices_) {
    rte_eth_dev_stop(device);
    const WithoutCapability harmless(CAP_NET_ADMIN);
    rte_eth_dev_close(device);
  }
  devices_.clear();
  sockets_.clear();
}

// The driver's statistics leave out full rings.
Losses LinkSockets::losses(size_t place) const {
  return place < sockets_.size() ? socket_losses(sockets_[place]) : Losses();
}

uint16_t LinkSockets::start_device(const std::vector<uint16_t>& queues, std::span<rte_mempool* const> pools) {
  const std::string name = fmt::format("net_af_xdp_weir{}_{}_{}", context_.index, number_, queues.front());
  const bool copy = !link_.may_be_zero_copy();
  const std::string arguments = fmt::format("iface={},start_queue={},queue_count={}{}", link_.nic().link.name,
                                            queues.front(), queues.size(), copy ? ",force_copy=1" : "");
  uint16_t device = 0;
  errno = 0;  // the driver reads it after a call that succeeded
  if (rte_vdev_init(name.c_str(), arguments.c_str()) != 0 ||
      rte_eth_dev_get_port_by_name(name.c_str(), &device) != 0) {
    throw Error(fmt::format("{}: DPDK cannot make a net_af_xdp device; is librte-net-af-xdp{} installed?",
                            describe_port(link_.spec()), RTE_VER_YEAR + 1));
  }
  devices_.push_back(device);
  const rte_eth_conf defaults{};
  require_dpdk(rte_eth_dev_configure(device, queues.size(), queues.size(), &defaults), link_.spec(),
               "configure it");
  for (uint16_t i = 0; i < static_cast<uint16_t>(queues.size()); ++i) {
    bind_queue(device, i, queues[i], pools[i]);
    require_dpdk(rte_eth_tx_queue_setup(device, i, socket_ring(link_), SOCKET_ID_ANY, nullptr), link_.spec(),
                 "set up sending");
  }
  // Starting clears the administrator's promiscuous flag unless DPDK is told of it.
  if (link_.nic().link.promiscuous)
    require_dpdk(rte_eth_promiscuous_enable(device), link_.spec(), "keep it promiscuous");
  require_dpdk(rte_eth_dev_start(device), link_.spec(), "start it");
  return device;
}

void LinkSockets::bind_queue(uint16_t device, uint16_t place, uint16_t queue, rte_mempool* pool) {
  const std::vector<int> before = open_xdp_sockets();
  if (rte_eth_rx_queue_setup(device, place, socket_ring(link_), SOCKET_ID_ANY, nullptr, pool) != 0) {
    // The driver keeps pointers to what it has just freed, so this device can be neither retried nor
    // closed.
    devices_.pop_back();
    context_.eal.skip_cleanup();
    throw Error(
        fmt::format("{}: cannot bind an AF_XDP socket to queue {}; if another program held it a moment "
                    "ago, start again. `dmesg` may say more",
                    describe_port(link_.spec()), queue));
  }
  const size_t known = sockets_.size();
  const std::vector<int> after = open_xdp_sockets();
  std::set_difference(after.begin(), after.end(), before.begin(), before.end(), std::back_inserter(sockets_));
  if (sockets_.size() != known + 1)
    throw Error(describe_port(link_.spec()) + ": cannot find the driver's AF_XDP socket");
}

// The kernel falls back to copying without a word.
void LinkSockets::check_sockets() {
  if (std::all_of(sockets_.begin(), sockets_.end(), is_zero_copy)) mode_ = XdpMode::ZeroCopy;
  if (link_.spec().mode == XdpMode::ZeroCopy && mode_ != XdpMode::ZeroCopy) {
    throw Error(
        fmt::format("{}: `mode: zero-copy` is demanded, and the {} driver does not grant it; use `mode: "
                    "auto` or `mode: native`",
                    describe_port(link_.spec()), link_.nic().driver));
  }
  if (!std::all_of(sockets_.begin(), sockets_.end(), is_busy_polled)) {
    link_.warn("the kernel refuses busy polling, so an idle queue may hold its worker up for a second");
  }
}

}  // namespace weir
