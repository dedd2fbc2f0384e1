// Any DPDK device that the EAL arguments made.
#include <fmt/core.h>
#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>

#include <algorithm>
#include <mutex>
#include <numeric>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/mempool/looped_captures.h"
#include "weir/pmd_afxdp/port.h"

namespace weir {
namespace {

constexpr uint16_t kDeviceRingSize = 1024;
// Drivers round rings up, and keep a few buffers beside them.
constexpr size_t kBuffersPerDeviceQueue = 4096;
constexpr std::string_view kCopyingDrivers[] = {"net_af_packet", "net_null", "net_pcap", "net_tap"};

uint16_t find_device(const PortSpec& spec) {
  std::vector<std::string> names;
  uint16_t device = 0;
  RTE_ETH_FOREACH_DEV(device) {
    char name[RTE_ETH_NAME_MAX_LEN] = "";
    rte_eth_dev_get_name_by_port(device, name);
    // A PCI address may leave out its domain, as it may for the EAL.
    if (name == spec.device || name == "0000:" + spec.device) return device;
    names.emplace_back(name);
  }
  const std::vector<std::string_view> choices(names.begin(), names.end());
  throw InputError(
      fmt::format("{}: the EAL arguments made no such device (add `--vdev NAME,...` or `-a ADDRESS` "
                  "before `--`){}",
                  describe_port(spec), names.empty() ? "" : suggest(spec.device, choices)));
}

class DevicePort final : public Port {
 public:
  DevicePort(PortSpec spec, PortContext context)
      : spec_(std::move(spec)), context_(std::move(context)), device_(find_device(spec_)) {
    require_dpdk(rte_eth_dev_info_get(device_, &info_), spec_, "read its limits");
    driver_ = info_.driver_name;
    if (driver_ == "net_af_xdp") {
      throw InputError(describe_port(spec_) +
                       ": weir makes its own net_af_xdp devices; leave out the --vdev, and "
                       "name the interface with `iface:`");
    }
    if (info_.max_rx_queues == 0 || info_.max_tx_queues == 0) {
      throw Error(describe_port(spec_) + ": it cannot both receive and send; give it a queue each way");
    }
    choose_queues();
    const rte_devargs* arguments = rte_dev_devargs(info_.device);
    if (driver_ == "net_pcap" && arguments != nullptr && arguments->args != nullptr) {
      looped_buffers_ = looped_capture_buffers(arguments->args);
    }
  }
  ~DevicePort() override { close(); }

  std::vector<LinkShape> links() const override {
    const bool dma = std::ranges::count(kCopyingDrivers, driver_) == 0;
    return {{static_cast<unsigned>(queues_.size()), senders(), numa_node(), false, false, dma}};
  }
  size_t buffers_needed() const override { return receivers() * kBuffersPerDeviceQueue + looped_buffers_; }

  std::vector<QueueAddress> start(std::span<rte_mempool* const> pools) override {
    rte_eth_conf settings{};
    const uint64_t hashed =
        info_.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP);
    if (receivers() > 1 && hashed != 0) {
      settings.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
      settings.rx_adv_conf.rss_conf.rss_hf = hashed;
    }
    open_ = true;
    require_dpdk(rte_eth_dev_configure(device_, receivers(), senders(), &settings), spec_, "configure it");
    uint16_t rx_size = kDeviceRingSize;
    uint16_t tx_size = kDeviceRingSize;
    require_dpdk(rte_eth_dev_adjust_nb_rx_tx_desc(device_, &rx_size, &tx_size), spec_, "size its rings");
    const auto node = static_cast<unsigned>(rte_eth_dev_socket_id(device_));
    for (unsigned i = 0; i < receivers(); ++i) {
      require_dpdk(rte_eth_rx_queue_setup(device_, i, rx_size, node, nullptr, pools[0]), spec_,
                   "set up receiving");
    }
    for (unsigned i = 0; i < senders(); ++i) {
      require_dpdk(rte_eth_tx_queue_setup(device_, i, tx_size, node, nullptr), spec_, "set up sending");
    }
    require_dpdk(rte_eth_dev_start(device_), spec_, "start it");
    if (context_.promiscuous) {
      const int result = rte_eth_promiscuous_enable(device_);
      if (result != -ENOTSUP) require_dpdk(result, spec_, "make it promiscuous");
    }
    uint16_t mtu = RTE_ETHER_MTU;
    rte_eth_dev_get_mtu(device_, &mtu);
    paths_.mtu = mtu;
    rte_eth_stats_reset(device_);

    // net_pcap refuses to loop a capture whose frames would need several buffers.
    std::vector<QueueAddress> addresses;
    for (const uint16_t queue : queues_)
      addresses.push_back(
          {queue, device_, queue, static_cast<uint16_t>(addresses.size()), looped_buffers_ != 0});
    return addresses;
  }

  bool refresh() override {
    const std::lock_guard lock(mutex_);
    rte_eth_link link{};
    paths_.up = open_ && rte_eth_link_get_nowait(device_, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
    return false;
  }

  bool close() override {
    const std::lock_guard lock(mutex_);
    if (std::exchange(open_, false)) {
      rte_eth_dev_stop(device_);
      rte_eth_dev_close(device_);
    }
    return true;
  }

  void describe(PortReport& report) override {
    report.driver = driver_;
    report.mode = "dpdk";
    refresh();
    const std::lock_guard lock(mutex_);
    if (!open_) return;
    report.link_up = paths_.up;
    rte_eth_stats stats{};
    if (rte_eth_stats_get(device_, &stats) != 0) return;
    report.losses.nic = stats.imissed + stats.ierrors;
    report.losses.no_buffer = stats.rx_nombuf;
    report.losses.tx_dropped = stats.oerrors;
  }

 private:
  unsigned receivers() const { return queues_.back() + 1U; }
  unsigned senders() const { return std::min<unsigned>(queues_.size(), info_.max_tx_queues); }
  // A virtual device reports the node of whichever thread made it.
  int numa_node() const { return spec_.device.starts_with("net_") ? -1 : rte_eth_dev_socket_id(device_); }

  // A device that hashes spreads its traffic over as many queues as it is given, so one a worker is best. The
  // queues of any other, such as the files of net_pcap, each have traffic of their own.
  void choose_queues() {
    const bool hashes = info_.flow_type_rss_offloads != 0;
    queues_ = spec_.queues;
    if (queues_.empty()) {
      queues_.resize(std::min<unsigned>(info_.max_rx_queues, hashes ? context_.workers : kMaxQueues));
      std::iota(queues_.begin(), queues_.end(), 0);
    } else if (queues_.back() >= info_.max_rx_queues) {
      throw InputError(
          fmt::format("{}: there is no queue {}; it has {}, counted from 0. Mend `queues`, or leave it out",
                      describe_port(spec_), queues_.back(), info_.max_rx_queues));
    } else if (queues_.size() < (hashes ? receivers() : info_.max_rx_queues)) {
      context_.warn(describe_port(spec_) +
                    ": `queues` leaves some out, and packets that arrive there are never read");
    }
  }

  const PortSpec spec_;
  const PortContext context_;
  const uint16_t device_;
  rte_eth_dev_info info_{};
  std::string driver_;
  std::vector<uint16_t> queues_;
  size_t looped_buffers_ = 0;
  std::mutex mutex_;  // guards the device, after start()
  bool open_ = false;
};

}  // namespace

std::unique_ptr<Port> make_device_port(PortSpec spec, PortContext context) {
  return std::make_unique<DevicePort>(std::move(spec), std::move(context));
}

}  // namespace weir
