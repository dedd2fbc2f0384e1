#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "weir/netdev/warn.h"

namespace weir {

// Notices workers that have stopped polling. It counts looks and not time, so that a process that was stopped
// as a whole blames nobody.
class WorkerWatch {
 public:
  static constexpr unsigned kLooksUntilHung = 3;

  WorkerWatch(std::span<const unsigned> lcores, Warn warn);

  // Takes each worker's progress, and warns of those that hang or poll again. For one thread.
  void look(std::span<const uint64_t> progress);

  std::vector<unsigned> hung_lcores() const;  // for any thread

 private:
  struct Watched {
    unsigned lcore = 0;
    uint64_t progress = 0;
    unsigned still_for = 0;  // looks, up to kLooksUntilHung
  };

  const Warn warn_;
  mutable std::mutex mutex_;
  std::vector<Watched> workers_;
};

}  // namespace weir
