#pragma once

#include "weir/modules/balancer/network_monitor.h"

namespace weir::balance {

// Follows the kernel's routes and neighbour table. Belongs to one thread.
class Neighbours {
 public:
  // Reads the table, and has the kernel ask for the entries that are missing or stale: it sees none of weir's
  // packets, and so would not. A hop that stops answering keeps its last address.
  std::map<Hop, std::optional<uint64_t>> resolve(const std::set<Hop>& hops);

  // Whether the last call left out a hop that may yet answer.
  bool is_waiting() const { return waiting_; }

 private:
  struct Known {
    std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();
    std::optional<uint64_t> mac;
  };

  std::map<Hop, Known> known_;
  bool waiting_ = false;
};

// Nothing if the kernel does not say.
std::optional<std::set<Address>> own_addresses();

}  // namespace weir::balance
