#pragma once

#include <chrono>
#include <cstdint>

namespace weir::app {

// Says on standard error how far a long replay has come: in place on a terminal, and otherwise a line at a
// time.
class ProgressLine {
 public:
  ProgressLine();
  ~ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  // `share` is 0 if it is not known.
  void update(uint64_t packets, double share);

 private:
  const bool terminal_;
  std::chrono::steady_clock::time_point due_;
  bool shown_ = false;
};

}  // namespace weir::app
