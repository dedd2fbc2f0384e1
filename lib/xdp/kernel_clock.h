#pragma once

#include <chrono>

namespace weir {

// How far the monotonic clock of BPF programs is behind this process's. That is zero, but in a time
// namespace.
std::chrono::nanoseconds kernel_clock_lag();

}  // namespace weir
