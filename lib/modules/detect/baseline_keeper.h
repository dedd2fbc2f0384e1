#pragma once

#include <future>

#include "weir/modules/detect/detection.h"

namespace weir::detect {

// Keeps what the detectors have learned in their baseline_file, if they have one. A short-lived thread waits
// for the disk. Writer thread only.
class BaselineKeeper {
 public:
  // Restores what the file holds. `complain` gets a line for each new trouble.
  BaselineKeeper(Detection& detection, std::function<void(std::string_view)> complain);
  ~BaselineKeeper();  // saves once more
  BaselineKeeper(const BaselineKeeper&) = delete;
  BaselineKeeper& operator=(const BaselineKeeper&) = delete;

  void save_when_due(Deadline now) noexcept;

 private:
  void begin_saving();
  void finish_saving();
  void note(std::string_view doing, const std::exception& error) noexcept;

  Detection& detection_;
  const std::function<void(std::string_view)> complain_;
  const Deadline started_ = std::chrono::steady_clock::now();
  Deadline save_at_ = started_ + kShortestLearning;
  std::future<void> saving_;
  std::string trouble_;
};

}  // namespace weir::detect
