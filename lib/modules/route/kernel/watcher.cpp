#include "weir/modules/route/kernel/watcher.h"

#include <fmt/core.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "weir/base/duration.h"
#include "weir/base/error.h"
#include "weir/base/text.h"

namespace weir::route {
namespace {

// A DPDK device has no interface, so one with its port's name stands for it. A port keeps an interface that
// has been renamed.
Topology survey_topology(const std::vector<PortSpec>& ports, const Topology& before) {
  Topology topology{.setup = read_kernel_setup()};
  for (const PortSpec& port : ports) {
    const size_t place = topology.port_links.size();
    unsigned index = place < before.port_links.size() ? before.port_links[place] : 0;
    if (const std::optional<Link> link = read_link(port.iface.empty() ? port.name : port.iface))
      index = link->index;
    topology.port_links.push_back(topology.setup.find_link(index) != nullptr ? index : 0);
  }
  return topology;
}

// Calls `pause` every few milliseconds.
void read_all_routes(Mirror& mirror, const std::function<void()>& pause) {
  unsigned count = 0;
  const auto take = [&](const KernelRoute& route) {
    mirror.apply(route);
    if (++count % 4096 == 0) pause();
  };
  do {
    mirror.begin_resync();
  } while (!read_routes(take));
  mirror.end_resync();
}

}  // namespace

void read_tables_once(Routes& routes, std::vector<PortSpec> ports, Warn note) {
  routes.fill_with([ports = std::move(ports), note = std::move(note),
                    mirror = std::shared_ptr<Mirror>()](Tables& tables) mutable {
    for (const PortSpec& port : ports) {
      const std::string& name = port.iface.empty() ? port.name : port.iface;
      if (read_link(name)) continue;
      return note(fmt::format("this machine has no interface {}, so routes and addresses are not known",
                              quote_for_message(name)));
    }
    mirror = std::make_shared<Mirror>(tables);
    mirror->set_topology(survey_topology(ports, {}));
    read_all_routes(*mirror, [] {});
    mirror->neighbours().replace_all(read_neighbours());
    mirror->avoid_failed_routers();
    note("routes, addresses and neighbours are those that this machine has now");
  });
}

Watcher::Watcher(Routes& routes, std::vector<PortSpec> ports, Warn warn)
    : routes_(routes), ports_(std::move(ports)), warn_(std::move(warn)) {
  routes_.fill_with([this](Tables& tables) { load(tables); });
}

Watcher::~Watcher() {
  routes_.fill_with({});
  if (thread_.request_stop()) eventfd_write(wakeup_.get(), 1);
}

// No packet may meet tables that are half filled, so the first reading holds up the writer.
void Watcher::load(Tables& tables) {
  const std::lock_guard lock(mutex_);
  tables_ = &tables;
  wakeup_ = UniqueFd(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!wakeup_) throw_errno("cannot follow the kernel's routes");
  events_.emplace(RoutingEvents::Topic::Routes);
  if (!mirror_) mirror_.emplace(tables);
  resolver_.emplace(tables, mirror_->neighbours());
  resync();
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  pthread_setname_np(thread_.native_handle(), "weir-routes");
}

void Watcher::run(const std::stop_token& stop) {
  std::string last_fault;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    try {
      resolver_->serve();
      mirror_->avoid_failed_routers();
      take_news();
      if (resync_at_ && Clock::now() >= *resync_at_) {
        resync();
        tables_->figures.resyncs.add(1);
      }
      tables_->reclaimer.collect();
    } catch (const std::exception& error) {
      if (last_fault != error.what()) warn_(fmt::format("routes may be out of date: {}", error.what()));
      last_fault = error.what();
      resync_at_ = Clock::now() + std::chrono::seconds(1);
    }
    const Resolver::Wait wait = resolver_->prepare_to_wait();
    const auto pause = time_left(std::min(wait.until, resync_at_.value_or(wait.until)));
    pollfd sources[] = {
        {wakeup_.get(), POLLIN}, {events_->fd(), POLLIN}, {wait.news, POLLIN}, {wait.packets, POLLIN}};
    lock.unlock();
    poll(sources, std::size(sources), static_cast<int>(pause.count()));
  }
}

void Watcher::take_news() {
  const RoutingNews news = events_->take();
  bool doubts =
      news.overrun || news.lost_address_or_nexthop ||
      std::ranges::any_of(news.links_down, [&](unsigned link) { return mirror_->has_routes_by(link); });
  if (news.setup_changed) doubts |= mirror_->set_topology(survey_topology(ports_, mirror_->topology()));
  for (const KernelRoute& route : news.routes) doubts |= mirror_->apply(route) && catching_up_;
  catching_up_ = catching_up_ && !news.is_all;
  // The kernel tells of a link before it removes the link's routes.
  if (doubts && !resync_at_) resync_at_ = std::max(rested_at_, Clock::now() + std::chrono::milliseconds(20));
}

// Changes that come meanwhile wait in the socket, and are applied on top.
void Watcher::resync() {
  const Clock::time_point start = Clock::now();
  resync_at_.reset();
  catching_up_ = true;
  events_->discard();
  mirror_->set_topology(survey_topology(ports_, mirror_->topology()));
  read_all_routes(*mirror_, [this] {
    resolver_->serve();
    if (callers_ == 0) return;
    mutex_.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    mutex_.lock();
  });
  rested_at_ = Clock::now() + (Clock::now() - start);
  take_news();
}

// A resync may take seconds, so it makes way for callers that it sees waiting.
std::unique_lock<std::mutex> Watcher::take_turn() {
  ++callers_;
  std::unique_lock lock(mutex_);
  --callers_;
  return lock;
}

std::optional<Watcher::Hop> Watcher::next_hop(const IpAddress& destination) {
  const auto lock = take_turn();
  const NextHop& hop = tables_->find_hop(destination);
  if (hop.link == 0) return std::nullopt;
  const OnLink place = hop.gateway != nullptr ? hop.gateway->place : OnLink{hop.link, destination};
  if (tables_->neighbours.find(place) == nullptr) solicit_neighbour(place.link, place.address);
  Hop found{.is_gateway = hop.gateway != nullptr};
  if (const uint64_t mac = mirror_->neighbours().hold(place)->use(); mac != 0)
    found.mac = __builtin_bswap64(mac) >> 16;
  return found;
}

void Watcher::read_topology(const std::function<void(const Topology&)>& read) {
  const auto lock = take_turn();
  read(mirror_->topology());
}

}  // namespace weir::route
