#include "weir/control/supervisor.h"

#include <fmt/core.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <utility>

#include "weir/base/duration.h"
#include "weir/base/text.h"

namespace weir {
namespace {

constexpr uint64_t kFeedsPerTimeout = 4;
constexpr std::chrono::milliseconds kLongestFeedPause = std::chrono::seconds(1);
constexpr size_t kLongestStatus = 1024;

void notify_systemd(const std::string& message) { sd_notify(0, message.c_str()); }

// A newline would begin another assignment, and systemd ignores a status that is not UTF-8.
std::string status_assignment(std::string_view text) {
  return "STATUS=" + printable(text.substr(0, kLongestStatus));
}

}  // namespace

Supervisor::Supervisor() {
  uint64_t timeout_us = 0;
  if (sd_watchdog_enabled(0, &timeout_us) <= 0) return;
  period_ = std::chrono::milliseconds(
      std::clamp<uint64_t>(timeout_us / 1000 / kFeedsPerTimeout, 1, kLongestFeedPause.count()));
}

void Supervisor::ready(std::string_view status) const {
  notify_systemd("READY=1\n" + status_assignment(status));
}

void Supervisor::reloading() const {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  notify_systemd(fmt::format("RELOADING=1\nMONOTONIC_USEC={}",
                             std::chrono::duration_cast<std::chrono::microseconds>(now).count()));
}

void Supervisor::stopping() const { notify_systemd("STOPPING=1"); }

std::chrono::milliseconds Supervisor::feed(const std::function<std::string()>& fault) {
  if (period_.count() == 0) return std::chrono::milliseconds::max();
  if (const auto now = std::chrono::steady_clock::now(); now >= due_) {
    due_ = now + period_;
    const std::string text = fault();
    const bool was_faulty = std::exchange(faulty_, !text.empty());
    if (faulty_ != was_faulty) notify_systemd(status_assignment(faulty_ ? text : "running"));
    if (!faulty_) notify_systemd("WATCHDOG=1");
  }
  return time_left(due_);
}

}  // namespace weir
