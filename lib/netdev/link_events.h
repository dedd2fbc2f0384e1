#pragma once

#include <chrono>

#include "weir/base/unique_fd.h"

namespace weir {

// Wakes a thread when any interface of this network namespace changes. For one thread, but for interrupt().
class LinkEvents {
 public:
  LinkEvents();

  // Returns at the first change since the last call, at interrupt(), or after that long. False in the last
  // case.
  bool wait(std::chrono::milliseconds longest) const;
  void interrupt() const;

 private:
  UniqueFd changes_;
  UniqueFd interrupts_;
};

}  // namespace weir
