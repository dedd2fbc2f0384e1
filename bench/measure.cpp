#include "bench/measure.h"

#include <malloc.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <thread>

#include "weir/base/error.h"

namespace weir::bench {

double percentile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  const auto nth = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), nth, values.end());
  return *nth;
}

double geometric_mean(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += std::log(value);
  return values.empty() ? 0 : std::exp(sum / static_cast<double>(values.size()));
}

size_t resident_bytes() {
  ::malloc_trim(0);
  size_t mapped = 0;
  size_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * ::sysconf(_SC_PAGESIZE);
}

int core_number(unsigned nth) {
  static const std::vector<int> cores = [] {
    cpu_set_t allowed;
    if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) throw_errno("reading the allowed cores");
    std::vector<int> numbers;
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &allowed)) numbers.push_back(core);
    }
    return numbers;
  }();
  return cores[nth % cores.size()];
}

void pin_to_core(unsigned nth) {
  cpu_set_t one;
  CPU_ZERO(&one);
  const int core = core_number(nth);
  CPU_SET(core, &one);
  if (::sched_setaffinity(0, sizeof one, &one) != 0) throw_errno("choosing a core");
}

double round_trip_nanoseconds() {
  constexpr double kSeconds = 0.002;
  alignas(64) std::atomic<bool> away = false;
  const std::jthread other([&](const std::stop_token& stop) {
    pin_to_core(1);
    while (!stop.stop_requested()) {
      if (away.load(std::memory_order_relaxed)) away.store(false, std::memory_order_relaxed);
    }
  });
  pin_to_core(0);
  const auto bounce = [&] {
    away.store(true, std::memory_order_relaxed);
    while (away.load(std::memory_order_relaxed)) {
    }
  };
  bounce();
  const Stopwatch watch;
  double trips = 0;
  for (; watch.seconds() < kSeconds; trips += 16) {
    for (unsigned i = 0; i < 16; ++i) bounce();
  }
  return watch.seconds() / trips * 1e9;
}

}  // namespace weir::bench
