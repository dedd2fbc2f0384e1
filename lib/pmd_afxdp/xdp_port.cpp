// A kernel interface, bound through net_af_xdp.
#include <fmt/core.h>
#include <rte_bus_vdev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_log.h>
#include <rte_version.h>

#include <algorithm>
#include <mutex>

#include "weir/base/error.h"
#include "weir/netdev/host_tap.h"
#include "weir/netdev/nic_settings.h"
#include "weir/pmd_afxdp/port.h"
#include "weir/netdev/xdp_features.h"
#include "weir/xdp/xdp_link.h"
#include "weir/xdp/xdp_program.h"
#include "weir/netdev/xdp_socket.h"

namespace weir {
namespace {

constexpr uint16_t kXdpRingSize = 2048;

// A driver's reset may set its counters back.
uint64_t growth(uint64_t before, uint64_t now) { return now >= before ? now - before : now; }

class XdpPort final : public Port {
 public:
  XdpPort(CheckedPort port, const HostFilter& host, const DropMaps& drops, PortContext context)
      : spec_(std::move(port.spec)),
        nic_(std::move(port.nic)),
        plan_(std::move(port.plan)),
        context_(std::move(context)),
        queue_count_(plan_.queues().size()),
        claim_(std::move(port.claim)),
        tap_(nic_.link, queue_count_),
        settings_(nic_.link, *claim_),
        program_(host, drops, context_.index, context_.flows),
        link_(nic_.link.index) {
    mtu_ = nic_.link.mtu;
  }
  ~XdpPort() override {
    close();
    try {
      restore_settings(nic_.link.index, *claim_, !link_.is_pinned(), context_.warn);
    } catch (const Error& error) {
      warn(fmt::format("cannot restore its settings: {}", error.what()));
    }
  }

  PortShape shape() const override { return {queue_count_, queue_count_, nic_.numa_node}; }
  size_t buffers_needed() const override { return queue_count_ * kBuffersPerXdpQueue; }

  std::vector<QueueAddress> start(rte_mempool* pool) override {
    settings_.stop_offloads(plan_.offloads_to_stop);
    attach();
    std::vector<QueueAddress> addresses;
    for (const std::vector<uint16_t>& queues : plan_.devices) {
      const uint16_t device = start_device(queues, pool);
      for (uint16_t i = 0; i < static_cast<uint16_t>(queues.size()); ++i) {
        addresses.push_back({queues[i], device, i, i, tap_.fd(addresses.size()), true});
      }
    }
    check_sockets();
    if (mode_ != XdpMode::Generic) settings_.defer_interrupts();
    if (context_.promiscuous) settings_.enter_promiscuous_mode();
    at_start_ = read_link(nic_.link.index).value_or(nic_.link);
    latest_ = at_start_;
    tell_flow_table();
    // The program has run since before the queues were bound.
    unfiltered_at_start_ = program_.unfiltered_traffic();
    return addresses;
  }

  void set_on_exit(OnExit choice) override {
    if (choice != OnExit::Open) require_place_for_pins();
    program_.set_closed(plan_.queues(), choice == OnExit::Closed);
    if (started_) choice == OnExit::Open ? link_.unpin() : link_.pin();
    on_exit_ = choice;
  }

  void confirm_start() override {
    started_ = true;
    set_on_exit(on_exit_);
    link_.forget_replaced();
  }

  bool outlives() const override { return on_exit_ != OnExit::Open || link_.is_pinned(); }

  // Closing a device removes whatever XDP program the interface has, unless a link holds it. So the devices
  // close while weir's link is there, and the driver's complaint about that is not shown.
  bool close() override {
    if (!devices_.empty()) rte_log_set_level_pattern("pmd.net.af_xdp", RTE_LOG_CRIT);
    for (const uint16_t device : devices_) {
      rte_eth_dev_stop(device);
      rte_eth_dev_close(device);
    }
    devices_.clear();
    sockets_.clear();
    link_.close();
    return false;
  }

  // The driver's statistics leave out full rings, and its link state is made up.
  void describe(PortReport& report) override {
    report.driver = nic_.driver;
    report.mode = kXdpModeNames[static_cast<unsigned>(mode_)];
    report.host = program_.host_traffic();
    const Traffic unfiltered = program_.unfiltered_traffic();
    report.unfiltered = {unfiltered.packets - unfiltered_at_start_.packets,
                         unfiltered.bytes - unfiltered_at_start_.bytes};
    for (size_t i = 0; i < sockets_.size(); ++i) report.queues[i].losses += socket_losses(sockets_[i]);
    const std::lock_guard lock(link_mutex_);
    read_latest();
    report.gone = gone_;
    report.link_up = latest_.carrier && !gone_;
    report.losses.nic = growth(at_start_.rx_missed, latest_.rx_missed);
    if (plan_.rx_dropped_is_loss) report.losses.nic += growth(at_start_.rx_dropped, latest_.rx_dropped);
    report.losses.tx_dropped = growth(at_start_.tx_dropped, latest_.tx_dropped);
  }

  void refresh() override {
    const std::lock_guard lock(link_mutex_);
    read_latest();
    tell_flow_table();
    if (!gone_) tap_.set_address(latest_.address);
  }

 private:
  void read_latest() {
    if (gone_) return;
    const std::optional<Link> link = read_link(nic_.link.index);
    gone_ = !link;
    mtu_.store(link ? link->mtu : 0, std::memory_order_relaxed);
    if (!link) return warn("the interface is gone; restart weir once it is back");
    if (link->carrier != latest_.carrier) warn(link->carrier ? "the link is up again" : "the link is down");
    latest_ = *link;
  }

  void tell_flow_table() const {
    const bool can_send = !gone_ && latest_.carrier && takes_xdp_frames(latest_.index);
    context_.flows->set_port(context_.index, mode_ != XdpMode::Generic,
                             {latest_.index, can_send ? latest_.mtu : 0});
  }

  void warn(std::string_view text) const { context_.warn(fmt::format("{}: {}", describe_port(spec_), text)); }

  // A link keeps the hook that it was made with.
  void adopt() {
    const bool generic = attached_program(nic_.link.index).value_or(AttachedProgram()).generic;
    mode_ = generic ? XdpMode::Generic : XdpMode::Native;
    if (generic && plan_.mode != XdpMode::Generic)
      warn(
          "the program that `on_exit` kept was in the slower generic mode, so this one is too; `weir "
          "cleanup` before a start ends that");
    link_.replace(program_.fd());
  }

  void attach() {
    if (link_.is_pinned()) return adopt();
    using Hook = XdpLink::Hook;
    mode_ = plan_.mode == XdpMode::Generic ? XdpMode::Generic : XdpMode::Native;
    int refusal = link_.attach(program_.fd(), mode_ == XdpMode::Generic ? Hook::Generic : Hook::Native);
    const bool taken = refusal == EBUSY || refusal == EEXIST;
    if (refusal != 0 && !taken && spec_.mode == XdpMode::Auto) {
      warn(fmt::format("the {} driver refuses native XDP ({}); using the slower generic mode", nic_.driver,
                       rte_strerror(refusal)));
      mode_ = XdpMode::Generic;
      refusal = link_.attach(program_.fd(), Hook::Generic);
    }
    if (refusal == 0) return;
    if (taken) {
      throw Error(
          fmt::format("{}: another XDP program holds it, or a device above or below it; stop its owner "
                      "(see `bpftool net`)",
                      describe_port(spec_)));
    }
    if (mode_ == XdpMode::Generic) require_dpdk(-refusal, spec_, "attach the XDP program");
    throw Error(
        fmt::format("{}: `mode: {}` is demanded, and the {} driver refuses native XDP ({}); `dmesg` may say "
                    "why. Use `mode: auto` or `mode: generic`",
                    describe_port(spec_), kXdpModeNames[static_cast<unsigned>(spec_.mode)], nic_.driver,
                    rte_strerror(refusal)));
  }

  uint16_t start_device(const std::vector<uint16_t>& queues, rte_mempool* pool) {
    const std::string name = fmt::format("net_af_xdp_weir{}_{}", context_.index, queues.front());
    const bool copy = mode_ == XdpMode::Generic || plan_.mode == XdpMode::Native;
    const std::string arguments = fmt::format("iface={},start_queue={},queue_count={}{}", nic_.link.name,
                                              queues.front(), queues.size(), copy ? ",force_copy=1" : "");
    uint16_t device = 0;
    errno = 0;  // the driver reads it after a call that succeeded
    if (rte_vdev_init(name.c_str(), arguments.c_str()) != 0 ||
        rte_eth_dev_get_port_by_name(name.c_str(), &device) != 0) {
      throw Error(fmt::format("{}: DPDK cannot make a net_af_xdp device; is librte-net-af-xdp{} installed?",
                              describe_port(spec_), RTE_VER_YEAR + 1));
    }
    devices_.push_back(device);
    const rte_eth_conf defaults{};
    require_dpdk(rte_eth_dev_configure(device, queues.size(), queues.size(), &defaults), spec_,
                 "configure it");
    for (uint16_t i = 0; i < static_cast<uint16_t>(queues.size()); ++i) {
      bind_queue(device, i, queues[i], pool);
      require_dpdk(rte_eth_tx_queue_setup(device, i, kXdpRingSize, SOCKET_ID_ANY, nullptr), spec_,
                   "set up sending");
    }
    // Starting clears the administrator's promiscuous flag unless DPDK is told of it.
    if (nic_.link.promiscuous) require_dpdk(rte_eth_promiscuous_enable(device), spec_, "keep it promiscuous");
    require_dpdk(rte_eth_dev_start(device), spec_, "start it");
    return device;
  }

  void bind_queue(uint16_t device, uint16_t place, uint16_t queue, rte_mempool* pool) {
    const std::vector<int> before = open_xdp_sockets();
    if (rte_eth_rx_queue_setup(device, place, kXdpRingSize, SOCKET_ID_ANY, nullptr, pool) != 0) {
      // The driver keeps pointers to what it has just freed, so this device can be neither retried nor
      // closed.
      devices_.pop_back();
      context_.eal.skip_cleanup();
      throw Error(
          fmt::format("{}: cannot bind an AF_XDP socket to queue {}; if another program held it a moment "
                      "ago, start again. `dmesg` may say more",
                      describe_port(spec_), queue));
    }
    const size_t known = sockets_.size();
    const std::vector<int> after = open_xdp_sockets();
    std::set_difference(after.begin(), after.end(), before.begin(), before.end(),
                        std::back_inserter(sockets_));
    if (sockets_.size() != known + 1)
      throw Error(describe_port(spec_) + ": cannot find the driver's AF_XDP socket");
  }

  // The kernel falls back to copying without a word.
  void check_sockets() {
    if (std::all_of(sockets_.begin(), sockets_.end(), is_zero_copy)) mode_ = XdpMode::ZeroCopy;
    if (spec_.mode == XdpMode::ZeroCopy && mode_ != XdpMode::ZeroCopy) {
      throw Error(
          fmt::format("{}: `mode: zero-copy` is demanded, and the {} driver does not grant it; use `mode: "
                      "auto` or `mode: native`",
                      describe_port(spec_), nic_.driver));
    }
    if (!std::all_of(sockets_.begin(), sockets_.end(), is_busy_polled)) {
      warn("the kernel refuses busy polling, so an idle queue may hold its worker up for a second");
    }
  }

  const PortSpec spec_;
  const NicFacts nic_;
  const NicPlan plan_;
  const PortContext context_;
  const unsigned queue_count_;
  const std::unique_ptr<Claim> claim_;
  HostTap tap_;
  NicSettings settings_;
  XdpProgram program_;
  XdpLink link_;
  OnExit on_exit_ = OnExit::Open;
  bool started_ = false;
  XdpMode mode_ = XdpMode::Auto;  // as obtained
  std::vector<uint16_t> devices_;
  std::vector<int> sockets_;  // the driver's, one a queue
  Link at_start_;
  Traffic unfiltered_at_start_;
  std::mutex link_mutex_;  // guards what follows
  Link latest_;
  bool gone_ = false;
};

}  // namespace

std::unique_ptr<Port> make_xdp_port(CheckedPort port, const HostFilter& host, const DropMaps& drops,
                                    PortContext context) {
  return std::make_unique<XdpPort>(std::move(port), host, drops, std::move(context));
}

}  // namespace weir
