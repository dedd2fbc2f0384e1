#pragma once

#include "weir/pipeline/worker.h"

namespace weir {

// Counts one worker's HopEvents, and tells its observer.
struct HopLog {
  Counter* counters = nullptr;  // null in a trial
  Observer* observer = nullptr;

  void add(unsigned packet, HopEvent event, uint32_t size = 0) const noexcept {
    if (counters != nullptr) counters[static_cast<unsigned>(event)].add(1);
    if (observer != nullptr) observer->hopped(packet, event, size);
  }
};

}  // namespace weir
