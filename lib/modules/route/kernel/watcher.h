// Fills a policy's tables from the kernel.
#pragma once

#include <mutex>
#include <thread>

#include "weir/modules/route/kernel/mirror.h"
#include "weir/modules/route/kernel/resolver.h"
#include "weir/modules/route/table/routes.h"
#include "weir/netdev/warn.h"
#include "weir/packet/port_spec.h"

namespace weir::route {

// For replay and explain: this machine's tables as they are at their first use, if it has an interface for
// every port. Otherwise they stay unknown. `note` hears which.
void read_tables_once(Routes& routes, std::vector<PortSpec> ports, Warn note);

// The daemon's editor. Its thread starts when a module first uses the tables. Make and destroy it on the
// writer's thread, while no worker runs.
class Watcher {
 public:
  Watcher(Routes& routes, std::vector<PortSpec> ports, Warn warn);
  ~Watcher();

  // For the writer's thread. Throws Error if the kernel's tables cannot be read.
  void start() { routes_.use(); }

  // The rest is for any thread, after start().
  struct Hop {
    bool is_gateway;
    std::optional<uint64_t> mac;  // as a number
  };
  // The neighbour that a packet of this host's would go to; nothing without a route. The kernel resolves and
  // confirms it for as long as this is called.
  std::optional<Hop> next_hop(const IpAddress& destination);
  void read_topology(const std::function<void(const Topology&)>& read);

 private:
  void load(Tables& tables);
  void run(const std::stop_token& stop);
  void take_news();
  void resync();
  std::unique_lock<std::mutex> take_turn();

  Routes& routes_;
  const std::vector<PortSpec> ports_;
  const Warn warn_;

  std::atomic<unsigned> callers_ = 0;
  std::mutex mutex_;  // for all that follows
  Tables* tables_ = nullptr;
  std::optional<RoutingEvents> events_;
  std::optional<Mirror> mirror_;
  std::optional<Resolver> resolver_;
  std::optional<Clock::time_point> resync_at_;
  Clock::time_point rested_at_;  // from the last resync
  bool catching_up_ = false;     // on news that the last resync may have seen already
  UniqueFd wakeup_;
  std::jthread thread_;
};

}  // namespace weir::route
