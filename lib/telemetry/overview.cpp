#include "weir/telemetry/overview.h"
#include <sys/eventfd.h>
#include <algorithm>
#include <thread>
#include <utility>
#include "weir/base/error.h"

namespace weir::telemetry {

OverviewMailbox::OverviewMailbox(size_t most_rules)
    : most_rules_(most_rules), wakeup_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!wakeup_) throw_errno("cannot prepare for monitoring");
}

Report OverviewMailbox::fetch() {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  const std::lock_guard turn(turn_);
  std::this_thread::sleep_until(not_before_);
  const Clock::time_point start = Clock::now();
  not_before_ = start + 50ms;

  std::unique_lock lock(mutex_);
  delivered_.reset();  // it came too late for whoever asked
  wanted_ = true;
  eventfd_write(wakeup_.get(), 1);
  changed_.wait_for(lock, 5s, [this] { return delivered_ || closed_; });
  if (!delivered_) throw Error(closed_ ? "weir is shutting down" : "weir did not answer within 5s");

  const Clock::time_point end = Clock::now();
  not_before_ = end + std::clamp<Clock::duration>(10 * (end - start), 50ms, 1s);
  Report overview = std::move(*delivered_);
  delivered_.reset();
  return overview;
}

void OverviewMailbox::deliver(Report overview) noexcept {
  const std::lock_guard lock(mutex_);
  delivered_ = std::move(overview);
  changed_.notify_all();
}

void OverviewMailbox::close() noexcept {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

}  // namespace weir::telemetry
