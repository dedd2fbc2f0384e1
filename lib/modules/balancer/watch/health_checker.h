#pragma once

#include <functional>
#include <memory>

#include "weir/modules/balancer/network_monitor.h"

namespace weir::balance {

using Log = std::function<void(const std::string&)>;

// Runs health checks with libcurl through the kernel's stack, many at once. Belongs to one thread.
class HealthChecker {
 public:
  explicit HealthChecker(Log log);
  ~HealthChecker();

  void watch(const std::set<Check>& checks);

  // Works for at most `patience`, or until `wakeup` is readable. True if results() has changed.
  bool step(std::chrono::milliseconds patience, int wakeup);
  std::map<Check, Health> results() const;

 private:
  using Clock = std::chrono::steady_clock;
  class Attempt;
  struct Progress {
    std::optional<Health> health;
    uint32_t contrary = 0;  // results in a row that disagree with it
    Clock::time_point due;  // of the next try, or of this one's timeout
    Clock::time_point began;
    std::unique_ptr<Attempt> attempt;  // while one runs
  };

  void begin(const Check& check, Progress& progress);
  void conclude(const Check& check, Progress& progress, const std::string& failure);

  Log log_;
  std::shared_ptr<void> transfers_;  // libcurl's multi handle, which must outlive the attempts
  std::map<Check, Progress> checks_;
  bool changed_ = false;
};

}  // namespace weir::balance
