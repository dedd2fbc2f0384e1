// A kernel interface, or a bond's members, bound through net_af_xdp.
#include <fmt/core.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "weir/base/error.h"
#include "weir/netdev/xdp_features.h"
#include "weir/pmd_afxdp/port_link.h"

namespace weir {
namespace {

// Without a qdisc, a frame that the interface drops gives an error.
UniqueFd open_sending_socket() {
  UniqueFd sender(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!sender || setsockopt(sender.get(), SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof on) != 0)
    throw_errno("cannot open a packet socket");
  return sender;
}

unsigned most_tap_queues(const CheckedPort& port) {
  unsigned most = 0;
  for (const CheckedLink& link : port.links) most = std::max(most, tap_queues(link.plan));
  return most;
}

// Rules know a bond's queues only by their numbers.
std::vector<QueueReport> sum_by_number(const std::vector<QueueReport>& queues) {
  std::map<uint16_t, QueueReport> sums;
  for (const QueueReport& queue : queues) {
    const auto [place, is_first] = sums.emplace(queue.id, queue);
    if (is_first) continue;
    QueueReport& sum = place->second;
    sum.rx += queue.rx;
    sum.tx += queue.tx;
    sum.losses += queue.losses;
    sum.tx_waiting += queue.tx_waiting;
    sum.stuck = sum.stuck || queue.stuck;
  }
  std::vector<QueueReport> all;
  for (const auto& [id, sum] : sums) all.push_back(sum);
  return all;
}

class XdpPort final : public Port {
 public:
  XdpPort(CheckedPort port, PortContext context)
      : spec_(port.spec),
        context_(std::move(context)),
        is_bond_(port.links[0].nic.link.index != port.link.index),
        bound_(port.links.size()),
        link_(port.link),
        tap_(link_, most_tap_queues(port)),
        kernel_socket_(open_sending_socket()) {
    for (CheckedLink& link : port.links) {
      links_.emplace_back(std::make_unique<FilteredLink>(std::move(link), context_, is_bond_), context_,
                          links_.size());
      programs_.insert(links_.back().filter().program());
    }
    paths_.mtu = link_.mtu;
    paths_.kernel_socket = kernel_socket_.get();
    context_.tracker->follow(context_.index, link_.index);
  }
  ~XdpPort() override {
    close();
    try {
      if (!is_kept() && read_link(link_.index)) remove_tracker(link_.index);
    } catch (const Error& error) {
      warn(error.what());
    }
  }

  std::vector<LinkShape> links() const override {
    std::vector<LinkShape> shapes;
    for (size_t i = 0; i < bound_; ++i) {
      const auto queues = static_cast<unsigned>(links_[i].filter().plan().queues().size());
      shapes.push_back(
          {queues, queues, links_[i].filter().nic().numa_node, true, links_[i].filter().may_be_zero_copy()});
    }
    return shapes;
  }

  std::vector<QueueAddress> start(std::span<rte_mempool* const> pools) override {
    std::vector<QueueAddress> addresses;
    for (PortLink& link : links_)
      std::ranges::copy(link.start(pools.subspan(addresses.size()), tap_, is_bond_),
                        back_inserter(addresses));
    // Each of the TAP's queues has one reader.
    std::set<uint16_t> read;
    for (QueueAddress& address : addresses) {
      if (read.insert(address.id).second) address.tap_fd = tap_.fd(address.id);
    }
    if (context_.promiscuous) promiscuous_ = enter_promiscuous_mode(link_);
    // The programs have run since before the queues were bound.
    for (const auto& program : programs_) unfiltered_at_start_ += program->unfiltered_traffic();
    refresh();
    return addresses;
  }

  void set_on_exit(OnExit choice) override {
    const std::lock_guard lock(mutex_);
    for (PortLink& link : links_) {
      if (!link.is_gone()) link.filter().set_on_exit(choice);
    }
    on_exit_ = choice;
  }

  void confirm_start() override {
    for (PortLink& link : links_) link.filter().confirm_start();
  }

  bool outlives() const override {
    const std::lock_guard lock(mutex_);
    return on_exit_ != OnExit::Open || is_kept();
  }

  std::string reason_to_restart() const override {
    const std::lock_guard lock(mutex_);
    if (gone_ || link_.mtu <= context_.largest_mtu ||
        link_.mtu > mtu_limit(spec_, links_[0].filter().nic()).first)
      return {};
    return fmt::format("{}: an MTU of {} needs larger buffers", describe_port(spec_), link_.mtu);
  }

  void set_hung(unsigned link, uint16_t queue, bool hung) override {
    const std::lock_guard lock(mutex_);
    links_[link].filter().program()->set_hung(queue, hung);
  }

  void set_busy(bool busy) override {
    const std::lock_guard lock(mutex_);
    for (PortLink& link : links_) {
      if (!link.is_late() && !link.is_gone()) link.filter().set_busy(busy);
    }
  }

  bool close() override {
    closed_ = true;
    for (PortLink& link : links_) link.close();
    return false;
  }

  void describe(PortReport& report) override {
    refresh();
    const std::lock_guard lock(mutex_);
    std::span<QueueReport> rest = report.queues;
    XdpMode slowest = XdpMode::ZeroCopy;
    for (const PortLink& link : links_) {
      const std::span<QueueReport> own =
          rest.first(link.is_late() ? 0 : link.filter().plan().queues().size());
      rest = rest.subspan(own.size());
      link.describe(report, own);
      if (!link.is_gone() || &link == &links_.back()) slowest = std::max(slowest, link.mode());
      if (!is_bond_ || link.is_gone()) continue;
      report.members.push_back({link.link().name,
                                link.filter().nic().driver,
                                mode_name(link.mode()),
                                link.is_up(),
                                link.is_active(),
                                {own.begin(), own.end()}});
    }
    report.queues = sum_by_number(report.queues);
    report.driver = is_bond_ ? "bonding" : links_.back().filter().nic().driver;
    report.mode = mode_name(slowest);
    report.mtu = paths_.mtu;
    report.gone = gone_;
    report.link_up = !gone_ && link_.carrier;
    report.losses.ring_full += tap_.overflows();
    for (const auto& program : programs_) {
      report.host += program->host_traffic();
      report.unfiltered += program->unfiltered_traffic();
      report.held_passed += program->held_traffic(true);
      report.held_dropped += program->held_traffic(false);
    }
    report.unfiltered.packets -= unfiltered_at_start_.packets;
    report.unfiltered.bytes -= unfiltered_at_start_.bytes;
    report.faults.assign(faults_.begin(), faults_.end());
  }

  bool refresh() override {
    const std::lock_guard lock(mutex_);
    if (closed_) return false;
    std::set<std::string> faults;
    const auto attempt = [&](const auto& step) {
      try {
        step();
      } catch (const Error& error) {
        faults.insert(error.what());
      }
    };
    attempt([this] { find_interface(); });
    for (PortLink& link : links_) attempt([&] { link.refresh(is_bond_ ? link_.index : 0, tap_); });
    if (!gone_) {
      for (const Link& link : is_bond_ ? members_of(link_.index) : std::vector{link_})
        attempt([&] { filter_if_new(link); });
      attempt([this] { context_.tracker->follow(context_.index, link_.index); });
      attempt([this] { check_settings(); });
    }
    tell_workers();
    for (const std::string& fault : faults) {
      if (!faults_.contains(fault)) warn(fault);
    }
    faults_ = std::move(faults);
    // The kernel may announce a carrier up to a second late.
    return !gone_ && link_.up && !link_.carrier;
  }

 private:
  static std::string mode_name(XdpMode mode) {
    return std::string(kXdpModeNames[static_cast<unsigned>(mode)]);
  }
  void warn(std::string_view text) const { context_.warn(fmt::format("{}: {}", describe_port(spec_), text)); }

  bool is_kept() const {
    return std::ranges::any_of(
        links_, [](const PortLink& link) { return !link.is_gone() && link.filter().is_kept(); });
  }

  // The port stays with its interface through a change of name. Once that is gone, it takes the next one
  // with the rule file's name.
  void find_interface() {
    std::optional<Link> link = read_link(link_.index);
    if (!link) link = read_link(spec_.iface);
    gone_ = !link;
    if (gone_) return;
    const bool is_new = link->index != link_.index;
    link_ = *link;
    if (is_new && context_.promiscuous) promiscuous_ = enter_promiscuous_mode(link_);
  }

  void filter_if_new(const Link& link) {
    if (std::ranges::any_of(links_, [&](const PortLink& known) { return known.link().index == link.index; }))
      return;
    // Each of those that came late and have gone again holds a claim and a pin.
    while (links_.size() > bound_ && links_.back().is_gone()) links_.pop_back();
    CheckedLink checked = check_late_link(spec_, link, context_.warn);
    auto filter = is_bond_ ? std::make_unique<FilteredLink>(std::move(checked), context_, true)
                           : std::make_unique<FilteredLink>(std::move(checked), context_.warn,
                                                            *programs_.begin(), context_.control);
    filter->set_on_exit(on_exit_);
    PortLink& added = links_.emplace_back(std::move(filter), context_, std::nullopt);
    try {
      added.start_late(tap_);
    } catch (const Error& error) {
      links_.pop_back();
      throw Error(fmt::format("{} is not filtered: {}", link.name, error.what()));
    }
    programs_.insert(added.filter().program());
    added.refresh(is_bond_ ? link_.index : 0, tap_);
    warn(fmt::format("{} is new; it is filtered, but more slowly until weir is restarted", link.name));
  }

  void check_settings() {
    if (tap_.follow(link_)) warn("its TAP device was set down, which stopped `pass`; it is up again");
    auto [limit, cause] = mtu_limit(spec_, links_[0].filter().nic());
    if (link_.mtu <= limit) std::tie(limit, cause) = std::pair(context_.largest_mtu, "its present buffers");
    if (link_.mtu <= limit) return;
    throw Error(fmt::format("its MTU is now {} and the limit of {} is {}, so longer frames are lost",
                            link_.mtu, cause, limit));
  }

  void tell_workers() {
    uint32_t senders = 0;
    uint32_t standby = 0;
    for (size_t i = 0; i < bound_; ++i) {
      senders |= links_[i].can_send() ? 1U << i : 0;
      standby |= links_[i].is_active() ? 0 : 1U << i;
    }
    const bool has_late = links_.size() > bound_ && !gone_ && link_.carrier;
    if (!gone_) paths_.mtu = link_.mtu;
    paths_.kernel_index = has_late ? static_cast<int>(link_.index) : 0;
    paths_.up = !gone_ && link_.up && link_.carrier;
    paths_.senders = senders;
    paths_.standby = is_bond_ ? standby : 0;

    // XDP would not know which members of a bond are in use.
    const PortLink& first = links_[0];
    const bool native = !is_bond_ && !first.is_gone() && first.mode() != XdpMode::Generic;
    const bool takes_frames = !is_bond_ && first.is_up() && takes_xdp_frames(first.link().index);
    context_.flows->set_port(
        context_.index, native,
        {link_.index, takes_frames ? link_.mtu : 0, first.filter().plan().redirect_cpus});
  }

  const PortSpec spec_;
  const PortContext context_;
  const bool is_bond_;        // whose members have the programs
  const size_t bound_;        // the first links, which have sockets
  mutable std::mutex mutex_;  // guards what follows, after start()
  Link link_;
  bool gone_ = false;
  bool closed_ = false;
  HostTap tap_;
  const UniqueFd kernel_socket_;
  UniqueFd promiscuous_;
  std::deque<PortLink> links_;
  std::set<std::shared_ptr<XdpProgram>> programs_;  // they keep the counters of links that are gone
  OnExit on_exit_ = OnExit::Open;
  Traffic unfiltered_at_start_;
  std::set<std::string> faults_;
};

}  // namespace

std::unique_ptr<Port> make_xdp_port(CheckedPort port, PortContext context) {
  return std::make_unique<XdpPort>(std::move(port), std::move(context));
}

}  // namespace weir
