// An overview is a Report of the whole daemon; docs/reference/protocol.md lists its parts.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include "weir/base/unique_fd.h"
#include "weir/telemetry/report.h"

namespace weir::telemetry {

inline constexpr size_t kUsualExportedRules = 100;
inline constexpr size_t kMostExportedRules = 10'000;
inline constexpr size_t kMostTopRules = 200;

// How other threads get an overview from the writer, which alone may read the counters. The writer never
// waits for them, and they pause so that it spends little of its time on this, however many ask.
class OverviewMailbox {
 public:
  explicit OverviewMailbox(size_t most_rules);

  // Any thread but the writer's. Throws Error if the writer has stopped, or does not answer in five seconds.
  Report fetch();

  // The rest is for the writer's thread.
  size_t most_rules() const { return most_rules_; }
  int wakeup_fd() const { return wakeup_.get(); }  // an eventfd, which is written with each request
  bool take_request() noexcept { return wanted_.exchange(false); }
  void deliver(Report overview) noexcept;
  void close() noexcept;

 private:
  const size_t most_rules_;
  const UniqueFd wakeup_;
  std::atomic<bool> wanted_ = false;

  std::mutex turn_;  // held through a whole fetch
  std::chrono::steady_clock::time_point not_before_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Report> delivered_;
  bool closed_ = false;
};

}  // namespace weir::telemetry
