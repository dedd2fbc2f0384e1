#pragma once

#include <chrono>

namespace weir::fragments {

// The rule file's `fragments`.
struct Settings {
  bool follow = true;
  std::chrono::milliseconds hold{1000};  // how long a later fragment waits for its first
  bool operator==(const Settings&) const = default;
};

}  // namespace weir::fragments
