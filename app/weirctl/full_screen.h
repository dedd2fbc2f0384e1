#pragma once

#include <chrono>
#include <span>
#include <string>

#include "weir/telemetry/screen.h"

namespace weirctl {

// Takes over the terminal, and gives it back as it was: at its end, on a fatal signal, and while stopped by
// Ctrl-Z. A process may have one at a time.
class FullScreen {
 public:
  enum class Event { TimeUp, Redraw, Quit };

  static bool is_possible();

  FullScreen();
  ~FullScreen();
  FullScreen(const FullScreen&) = delete;
  FullScreen& operator=(const FullScreen&) = delete;

  static weir::telemetry::ScreenSize size();
  static void show(std::span<const std::string> lines);
  Event wait_until(std::chrono::steady_clock::time_point deadline);

 private:
  bool reads_keys_;
};

}  // namespace weirctl
