#include "weir/xdp/kernel_clock.h"

#include <fstream>

namespace weir {

std::chrono::nanoseconds kernel_clock_lag() {
  static const std::chrono::nanoseconds lag = [] {
    std::string clock;
    int64_t seconds = 0;
    int64_t nanoseconds = 0;
    std::ifstream("/proc/self/timens_offsets") >> clock >> seconds >> nanoseconds;
    return std::chrono::seconds(seconds) + std::chrono::nanoseconds(nanoseconds);
  }();
  return lag;
}

}  // namespace weir
