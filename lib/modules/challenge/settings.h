// The `challenge` section of a rule file.
#pragma once

#include <chrono>
#include <cstdint>

namespace weir::challenge {

struct Settings {
  // Each is for a second, over all workers, and as many may come at once.
  uint64_t pps = 10'000'000;  // challenges
  uint64_t per_source = 100;  // challenges to one address
  uint64_t repeats = 100;     // SYNs that get in because their source repeated one

  uint64_t sources = 1 << 20;
  std::chrono::seconds remember = std::chrono::minutes(30);

  bool operator==(const Settings&) const = default;
};

}  // namespace weir::challenge
