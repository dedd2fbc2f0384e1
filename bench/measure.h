// Clocks, averages and readings that the benchmarks share.
#pragma once

#include <chrono>
#include <thread>
#include <vector>

namespace weir::bench {

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

inline void sleep_seconds(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

// `share` is from 0 to 1. Each gives 0 for no values.
double percentile(std::vector<double> values, double share);
inline double median(const std::vector<double>& values) { return percentile(values, 0.5); }
double geometric_mean(const std::vector<double>& values);

// Of this process, once malloc has given back what it can.
size_t resident_bytes();

// Binds the calling thread to the nth core of those that the process started with, counting round.
void pin_to_core(unsigned nth);
int core_number(unsigned nth);

// How long a cache line takes from the first core to the second and back. It leaves the thread on the first.
double round_trip_nanoseconds();

}  // namespace weir::bench
