#pragma once

#include "weir/modules/balancer/network_monitor.h"
#include "weir/modules/route/kernel/watcher.h"

namespace weir::balance {

// The MAC addresses of the services' next hops. Belongs to one thread.
class NextHops {
 public:
  explicit NextHops(route::Watcher& routes) : routes_(routes) {}

  // A hop that stops answering keeps its last address.
  std::map<Hop, std::optional<uint64_t>> resolve(const std::set<Hop>& hops);

  // Whether the last call left out a hop that may yet answer.
  bool is_waiting() const { return waiting_; }

 private:
  struct Known {
    std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();
    std::optional<uint64_t> mac;
  };

  route::Watcher& routes_;
  std::map<Hop, Known> known_;
  bool waiting_ = false;
};

}  // namespace weir::balance
