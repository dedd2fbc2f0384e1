#pragma once

#include <mutex>
#include <thread>

#include "weir/base/token_bucket.h"
#include "weir/modules/balancer/balancer.h"
#include "weir/modules/balancer/watch/announcer.h"
#include "weir/modules/balancer/watch/health_checker.h"
#include "weir/modules/route/kernel/watcher.h"

namespace weir::balance {

// The daemon's monitor. Its thread, which starts with the first service, runs the health checks and looks
// up next hops. The writer's thread calls everything here; `log` is called from both.
class LiveMonitor final : public NetworkMonitor {
 public:
  LiveMonitor(Balancer& balancer, route::Watcher& routes, Log log);
  ~LiveMonitor() override;

  void watch(WatchList watch_list) override;
  std::optional<NetworkState> take_changes() override;
  bool announce(const SignalSpec& signal, const std::set<Address>& addresses) override;

  // Before a planned stop, while the workers still run: withdraws, and gives the routers time to follow.
  void withdraw_and_linger();

 private:
  void run(const std::stop_token& stop);
  // For lines that come by the thousand when a network fails. Either thread.
  void log_sparingly(const std::string& line);
  void log_left_out();

  Balancer& balancer_;
  route::Watcher& routes_;
  const Log log_;
  const std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
  TokenBucket log_budget_;
  std::atomic<size_t> left_out_ = 0;
  Announcer announcer_;
  std::string last_complaint_;

  std::mutex mutex_;
  std::optional<WatchList> watch_list_;
  std::optional<NetworkState> news_;
  UniqueFd wakeup_;
  std::jthread thread_;
};

}  // namespace weir::balance
