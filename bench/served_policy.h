#pragma once

#include <thread>

#include "bench/memory_ring.h"
#include "weir/control/server.h"
#include "weir/pipeline/worker.h"

namespace weir::bench {

// A policy for the port `in`, with its worker, and its control server on the second core.
class ServedPolicy {
 public:
  ServedPolicy(const std::string& rules, const std::string& socket)
      : server_(ControlSocket(socket), policy_, parse_config(rules, "bench.yaml"),
                {.log = [](std::string_view /*line*/) {}}),
        thread_([this] {
          pin_to_core(1);
          server_.run();
        }) {}
  ~ServedPolicy() {
    server_.stop();
    thread_.join();
  }

  // Returns the seconds that kMostFlows packets took.
  double lap(MemoryRing& ring, const std::vector<Tuple>& tuples) {
    ring.load(tuples, 1);
    const Stopwatch watch;
    worker_.run(ring, *burst_);
    return watch.seconds();
  }

  const Burst& last_burst() const { return *burst_; }

 private:
  Policy policy_{{.ports = {"in"}}};
  Worker worker_{policy_, 0};
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
  Server server_;
  std::thread thread_;
};

}  // namespace weir::bench
