// What a rule file says of how the daemon runs and ends. A reload may change it.
#pragma once

#include <cstdint>
#include <string_view>

namespace weir {

// What a worker does while its queues are empty.
enum class Idle : uint8_t { Spin, Sleep };
inline constexpr std::string_view kIdleNames[] = {"spin", "sleep"};

// What becomes of an interface's traffic while weir is down.
enum class OnExit : uint8_t { Open, Closed, Keep, Hold };
inline constexpr std::string_view kOnExitNames[] = {"open", "closed", "keep", "hold"};

struct RunSpec {
  Idle idle = Idle::Spin;
  OnExit on_exit = OnExit::Hold;
  bool operator==(const RunSpec&) const = default;
};

}  // namespace weir
