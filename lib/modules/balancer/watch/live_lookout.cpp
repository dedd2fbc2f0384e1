#include "weir/modules/balancer/watch/live_lookout.h"

#include <fmt/core.h>
#include <sys/eventfd.h>

#include "weir/modules/balancer/watch/neighbours.h"
#include "weir/base/duration.h"
#include "weir/base/error.h"
#include "weir/netdev/link.h"

namespace weir::balance {
namespace {

// True if anything differs from before.
bool survey_kernel(Neighbours& neighbours, const std::set<Hop>& hops, std::span<const PortSpec> ports,
                   Findings& findings) {
  auto macs = neighbours.resolve(hops);
  auto addresses = own_addresses().value_or(findings.own_addresses);
  std::vector<uint32_t> mtus;
  for (const PortSpec& port : ports) {
    const auto link = port.iface.empty() ? std::nullopt : read_link(port.iface);
    mtus.push_back(link ? link->mtu : 0);
  }
  const bool changed = macs != findings.macs || addresses != findings.own_addresses || mtus != findings.mtus;
  findings.macs = std::move(macs);
  findings.own_addresses = std::move(addresses);
  findings.mtus = std::move(mtus);
  return changed;
}

}  // namespace

LiveLookout::LiveLookout(Balancer& balancer, std::vector<PortSpec> ports, Log log)
    : balancer_(balancer), ports_(std::move(ports)), log_(std::move(log)) {
  balancer_.set_lookout(this);
}

LiveLookout::~LiveLookout() {
  balancer_.set_lookout(nullptr);
  if (thread_.request_stop()) eventfd_write(wakeup_.get(), 1);
}

void LiveLookout::watch(Errands errands) {
  if (!thread_.joinable()) {
    wakeup_ = UniqueFd(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    if (!wakeup_) throw_errno("cannot start the health checks");
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }
  const std::lock_guard lock(mutex_);
  errands_ = std::move(errands);
  eventfd_write(wakeup_.get(), 1);
}

std::optional<Findings> LiveLookout::news() {
  const std::lock_guard lock(mutex_);
  return std::exchange(news_, std::nullopt);
}

void LiveLookout::run(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  HealthChecker checker([this](const std::string& line) { log_sparingly(line); });
  Neighbours neighbours;
  Errands errands;
  Findings findings;
  std::chrono::steady_clock::time_point survey_at;
  std::chrono::steady_clock::time_point sum_up_at;
  bool changed = false;
  for (;;) {
    eventfd_t ignored = 0;
    eventfd_read(wakeup_.get(), &ignored);
    if (stop.stop_requested()) return;
    try {
      if (const std::lock_guard lock(mutex_); errands_) {
        checker.watch(errands_->checks);
        errands = std::move(*errands_);
        errands_.reset();
        survey_at = {};
      }
      if (std::chrono::steady_clock::now() >= survey_at) {
        changed = survey_kernel(neighbours, errands.hops, ports_, findings) || changed;
        survey_at = std::chrono::steady_clock::now() + (neighbours.is_waiting() ? 20ms : 500ms);
      }
      if (std::chrono::steady_clock::now() >= sum_up_at) {
        log_left_out();
        sum_up_at = std::chrono::steady_clock::now() + 1s;
      }
      changed = checker.step(changed ? 0ms : time_left(survey_at), wakeup_.get()) || changed;
      if (!changed) continue;
      findings.health = checker.results();
      const std::lock_guard lock(mutex_);
      news_ = findings;
      changed = false;
    } catch (const std::exception&) {
      changed = true;  // out of memory or descriptors; the last findings stay in force
      std::this_thread::sleep_for(100ms);
    }
  }
}

void LiveLookout::log_sparingly(const std::string& line) {
  constexpr Ticks kTimePerLine = kTicksPerSecond / 5;
  constexpr Ticks kLinesAtOnce = 200;
  const std::chrono::nanoseconds age = std::chrono::steady_clock::now() - made_;
  if (log_budget_.take(age.count() * kTicksPerNanosecond, kTimePerLine, kLinesAtOnce * kTimePerLine))
    return log_(line);
  ++left_out_;
}

void LiveLookout::log_left_out() {
  if (const size_t count = left_out_.exchange(0); count != 0)
    log_(fmt::format("more changes of backends or announcements: {}; see `weirctl service list`", count));
}

bool LiveLookout::announce(const SignalSpec& signal, const std::set<Address>& addresses) {
  const std::set<Address> before = beacon_.shown();
  std::string complaint;
  try {
    beacon_.show(signal, addresses);
  } catch (const Error& error) {
    complaint = error.what();
  }
  for (const Address& address : before) {
    if (!beacon_.shown().contains(address)) log_sparingly("withdrew " + address.text());
  }
  for (const Address& address : beacon_.shown()) {
    if (!before.contains(address)) log_sparingly("announced " + address.text());
  }
  if (!complaint.empty() && complaint != last_complaint_) log_("warning: not announcing: " + complaint);
  last_complaint_ = complaint;
  return complaint.empty();
}

void LiveLookout::bow_out() {
  const bool was_announcing = !beacon_.shown().empty();
  balancer_.set_withdrawn(true);
  if (!was_announcing) return;
  const std::chrono::milliseconds linger = balancer_.settings().signal.linger;
  log_(fmt::format("stopping in {}, so that the routers can turn away first", print_duration(linger)));
  std::this_thread::sleep_for(linger);
}

}  // namespace weir::balance
