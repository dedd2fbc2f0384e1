#pragma once

#include <deque>
#include <stop_token>

#include "weir/netdev/link_events.h"
#include "weir/pmd_afxdp/load_watch.h"
#include "weir/pmd_afxdp/queue_watch.h"
#include "weir/pmd_afxdp/worker_queues.h"
#include "weir/pmd_afxdp/worker_watch.h"

namespace weir {

// Looks after running ports: it follows their interfaces and their load, and finds hung workers and stuck
// queues. One thread runs it, and any may read what it has found.
class Watcher {
 public:
  // These outlive it.
  struct Watched {
    std::span<const PortSpec> specs;
    std::span<const std::unique_ptr<Port>> ports;
    const std::deque<Queue>& queues;
    const std::deque<WorkerQueues>& workers;
    const std::atomic<bool>& stopping;
  };

  // `lcores` are the workers'.
  Watcher(const Watched& watched, std::vector<unsigned> lcores, Warn warn);

  // Ends the process if a worker is hung at a stop.
  void run(const std::stop_token& stop, const std::function<void(const std::string&)>& restart);

  std::vector<unsigned> hung_lcores() const { return worker_watch_.hung_lcores(); }
  const QueueWatch& queues() const { return queue_watch_; }
  static std::string describe_stall(const QueueReport& queue);

 private:
  bool refresh_ports(const std::function<void(const std::string&)>& restart);
  void look_at_load();
  void look_at_workers();
  void look_at_queues();
  [[noreturn]] void abandon_workers() const;

  const Watched watched_;
  const std::vector<unsigned> lcores_;
  const Warn warn_;
  const LinkEvents link_events_;
  WorkerWatch worker_watch_;
  QueueWatch queue_watch_;
  std::vector<LoadWatch> loads_;  // by port
};

}  // namespace weir
