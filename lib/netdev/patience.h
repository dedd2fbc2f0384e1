#pragma once

#include <chrono>
#include <thread>

namespace weir {

// For what a dead process held. The kernel frees its program and queues in the background, usually within
// 200 ms.
class Patience {
 public:
  // Pauses, and returns false once five seconds have passed.
  bool wait() const {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return std::chrono::steady_clock::now() < end_;
  }

 private:
  std::chrono::steady_clock::time_point end_ = std::chrono::steady_clock::now() + std::chrono::seconds(5);
};

}  // namespace weir
