#include "progress_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

namespace weir::app {

using namespace std::chrono_literals;

ProgressLine::ProgressLine()
    : terminal_(isatty(STDERR_FILENO) != 0), due_(std::chrono::steady_clock::now() + 1s) {}

ProgressLine::~ProgressLine() {
  if (shown_ && terminal_) std::fputs("\r\033[K", stderr);
}

void ProgressLine::update(uint64_t packets, double share) {
  const auto now = std::chrono::steady_clock::now();
  if (now < due_) return;
  due_ = now + (terminal_ ? 250ms : 5000ms);
  shown_ = true;
  const std::string percent = share > 0 ? fmt::format(", {:.0f}% of the capture", share * 100) : "";
  std::fputs(fmt::format("replayed {} packets{}{}", packets, percent, terminal_ ? "\033[K\r" : "\n").c_str(),
             stderr);
}

}  // namespace weir::app
