#include "weir/pmd_afxdp/port_link.h"

#include <fmt/core.h>

#include <algorithm>

namespace weir {
namespace {

// A driver's reset may set its counters back.
uint64_t growth(uint64_t before, uint64_t now) { return now >= before ? now - before : now; }

}  // namespace

unsigned tap_queues(const NicPlan& plan) { return plan.devices.back().back() + 1; }

PortLink::PortLink(std::unique_ptr<FilteredLink> filter, const PortContext& context,
                   std::optional<unsigned> number)
    : filter_(std::move(filter)), latest_(filter_->nic().link), queue_count_(filter_->nic().queue_count()) {
  if (number) sockets_.emplace(*filter_, context, *number);
}

std::vector<QueueAddress> PortLink::start(std::span<rte_mempool* const> pools, const HostTap& tap,
                                          bool in_bond) {
  if (in_bond) own_tap_.emplace(latest_, tap_queues(filter_->plan()));
  // Until the sockets are there, the program leaves their queues' frames to `on_exit`.
  const std::vector<uint16_t> bound = filter_->plan().queues();
  std::ranges::set_difference(filter_->filtered_queues(), bound, std::back_inserter(tapped_queues_));
  choose_tap(tap);
  filter_->attach();
  std::vector<QueueAddress> addresses = sockets_->open(pools);
  for (QueueAddress& address : addresses) address.pass_fd = (own_tap_ ? *own_tap_ : tap).fd(address.id);
  // Only the TAP can take merged frames. It gets the others too, which keeps them in order.
  if (filter_->is_generic() && filter_->plan().merges_if_generic) {
    tapped_queues_ = filter_->filtered_queues();
    choose_tap(tap);
    filter_->program()->forget_sockets(bound);
  }
  note_start();
  return addresses;
}

void PortLink::start_late(const HostTap& tap) {
  tapped_queues_ = filter_->filtered_queues();
  choose_tap(tap);
  filter_->program()->forget_sockets(tapped_queues_);  // those of the interface that had this program before
  filter_->attach();
  filter_->confirm_start();
  note_start();
}

void PortLink::close() {
  if (sockets_) sockets_->close();
  filter_->detach();
}

void PortLink::note_start() { at_start_ = latest_ = read_link(latest_.index).value_or(latest_); }

// The workers cannot tell which member a frame from the TAP came by.
void PortLink::choose_tap(const HostTap& tap) const {
  filter_->program()->set_tap(tapped_queues_, active_ ? tap.index() : 0);
}

// A socket that copies says when it drops a frame for want of a carrier. A card says nothing.
bool PortLink::can_send() const {
  if (is_late() || gone_ || !active_ || !latest_.up || latest_.member_down) return false;
  return latest_.carrier || (mode() != XdpMode::ZeroCopy && !own_tap_);
}

void PortLink::note_queue_count() {
  const Channels channels = read_channels(latest_.name);
  const unsigned count = channels.combined + channels.receive_only;
  if (count <= queue_count_ || is_late()) return;
  queue_count_ = count;
  filter_->warn(fmt::format("it now has {} queues; the new ones {}", count,
                            filter_->spec().queues.empty()
                                ? "are filtered, but more slowly until weir is restarted"
                                : "are not in `queues`, so their packets go to the kernel unfiltered"));
}

void PortLink::refresh(unsigned bond, const HostTap& tap) {
  if (gone_) return;
  const std::optional<Link> link = read_link(latest_.index);
  gone_ = !link;
  if (gone_) {
    active_ = false;
    return filter_->warn("the interface is gone");
  }
  if (link->carrier != latest_.carrier) {
    filter_->warn(link->carrier ? "the link is up again" : "the link is down");
    carrier_losses_ += link->carrier ? 0 : 1;
  }
  if (bond != 0 && link->master != bond && latest_.master == bond)
    filter_->warn("it has left the bond, and weir ignores its traffic until it is back");
  latest_ = *link;
  if (const bool active = bond == 0 || (link->master == bond && !link->standby); active != active_) {
    filter_->program()->set_standby(filter_->filtered_queues(), !active);
    active_ = active;
    choose_tap(tap);
  }
  if (own_tap_) own_tap_->follow(latest_);
  note_queue_count();
}

void PortLink::describe(PortReport& report, std::span<QueueReport> queues) const {
  for (size_t i = 0; i < queues.size(); ++i) queues[i].losses += sockets_->losses(i);
  report.losses.nic += growth(at_start_.rx_missed, latest_.rx_missed);
  if (filter_->plan().rx_dropped_is_loss)
    report.losses.nic += growth(at_start_.rx_dropped, latest_.rx_dropped);
  report.carrier_losses += carrier_losses_;
}

}  // namespace weir
