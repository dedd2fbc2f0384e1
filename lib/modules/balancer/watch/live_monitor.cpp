#include "weir/modules/balancer/watch/live_monitor.h"

#include <fmt/core.h>
#include <sys/eventfd.h>

#include "weir/base/duration.h"
#include "weir/base/error.h"
#include "weir/modules/balancer/watch/next_hops.h"

namespace weir::balance {
namespace {

// True if anything differs from before.
bool survey_kernel(route::Watcher& routes, NextHops& next_hops, const std::set<Hop>& hops,
                   NetworkState& network) {
  auto macs = next_hops.resolve(hops);
  std::set<Address> addresses;
  std::vector<uint32_t> mtus;
  routes.read_topology([&](const route::Topology& topology) {
    for (const KernelAddress& own : topology.setup.addresses)
      addresses.insert({own.address.ipv6, own.address.words});
    for (const unsigned link : topology.port_links)
      mtus.push_back(link != 0 ? topology.setup.find_link(link)->mtu : 0);
  });
  const bool changed = macs != network.macs || addresses != network.own_addresses || mtus != network.mtus;
  network.macs = std::move(macs);
  network.own_addresses = std::move(addresses);
  network.mtus = std::move(mtus);
  return changed;
}

}  // namespace

LiveMonitor::LiveMonitor(Balancer& balancer, route::Watcher& routes, Log log)
    : balancer_(balancer), routes_(routes), log_(std::move(log)) {
  balancer_.set_monitor(this);
}

LiveMonitor::~LiveMonitor() {
  balancer_.set_monitor(nullptr);
  if (thread_.request_stop()) eventfd_write(wakeup_.get(), 1);
}

void LiveMonitor::watch(WatchList watch_list) {
  if (!thread_.joinable()) {
    routes_.start();
    wakeup_ = UniqueFd(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    if (!wakeup_) throw_errno("cannot start the health checks");
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }
  const std::lock_guard lock(mutex_);
  watch_list_ = std::move(watch_list);
  eventfd_write(wakeup_.get(), 1);
}

std::optional<NetworkState> LiveMonitor::take_changes() {
  const std::lock_guard lock(mutex_);
  return std::exchange(news_, std::nullopt);
}

void LiveMonitor::run(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  HealthChecker checker([this](const std::string& line) { log_sparingly(line); });
  NextHops next_hops(routes_);
  WatchList watch_list;
  NetworkState network;
  std::chrono::steady_clock::time_point survey_at;
  std::chrono::steady_clock::time_point sum_up_at;
  bool changed = false;
  for (;;) {
    eventfd_t ignored = 0;
    eventfd_read(wakeup_.get(), &ignored);
    if (stop.stop_requested()) return;
    try {
      if (const std::lock_guard lock(mutex_); watch_list_) {
        checker.watch(watch_list_->checks);
        watch_list = std::move(*watch_list_);
        watch_list_.reset();
        survey_at = {};
      }
      if (std::chrono::steady_clock::now() >= survey_at) {
        changed = survey_kernel(routes_, next_hops, watch_list.hops, network) || changed;
        survey_at = std::chrono::steady_clock::now() + (next_hops.is_waiting() ? 20ms : 500ms);
      }
      if (std::chrono::steady_clock::now() >= sum_up_at) {
        log_left_out();
        sum_up_at = std::chrono::steady_clock::now() + 1s;
      }
      changed = checker.step(changed ? 0ms : time_left(survey_at), wakeup_.get()) || changed;
      if (!changed) continue;
      network.health = checker.results();
      const std::lock_guard lock(mutex_);
      news_ = network;
      changed = false;
    } catch (const std::exception&) {
      changed = true;  // out of memory or descriptors; the last network state stays in force
      std::this_thread::sleep_for(100ms);
    }
  }
}

void LiveMonitor::log_sparingly(const std::string& line) {
  constexpr Ticks kTimePerLine = kTicksPerSecond / 5;
  constexpr Ticks kLinesAtOnce = 200;
  const std::chrono::nanoseconds age = std::chrono::steady_clock::now() - made_;
  if (log_budget_.take(age.count() * kTicksPerNanosecond, kTimePerLine, kLinesAtOnce * kTimePerLine))
    return log_(line);
  ++left_out_;
}

void LiveMonitor::log_left_out() {
  if (const size_t count = left_out_.exchange(0); count != 0)
    log_(fmt::format("more changes of backends or announcements: {}; see `weirctl service list`", count));
}

bool LiveMonitor::announce(const SignalSpec& signal, const std::set<Address>& addresses) {
  const std::set<Address> before = announcer_.shown();
  std::string complaint;
  try {
    announcer_.show(signal, addresses);
  } catch (const Error& error) {
    complaint = error.what();
  }
  for (const Address& address : before) {
    if (!announcer_.shown().contains(address)) log_sparingly("withdrew " + address.text());
  }
  for (const Address& address : announcer_.shown()) {
    if (!before.contains(address)) log_sparingly("announced " + address.text());
  }
  if (!complaint.empty() && complaint != last_complaint_) log_("warning: not announcing: " + complaint);
  last_complaint_ = complaint;
  return complaint.empty();
}

void LiveMonitor::withdraw_and_linger() {
  const bool was_announcing = !announcer_.shown().empty();
  balancer_.set_withdrawn(true);
  if (!was_announcing) return;
  const std::chrono::milliseconds linger = balancer_.settings().signal.linger;
  log_(fmt::format("stopping in {}, so that the routers can turn away first", print_duration(linger)));
  std::this_thread::sleep_for(linger);
}

}  // namespace weir::balance
