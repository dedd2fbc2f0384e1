// A reading of the flow table in XDP. Counts run from the start.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "weir/base/counter.h"
#include "weir/packet/burst.h"

namespace weir {

// Why a busy flow was left to the workers.
enum class FlowObstacle : uint8_t { Stage, Action, Connection, Verdict, Port, Full, None };
inline constexpr std::string_view kFlowObstacleNames[] = {"stage",   "action", "connection",
                                                          "verdict", "port",   "full"};
static_assert(std::size(kFlowObstacleNames) == static_cast<size_t>(FlowObstacle::None));

struct FlowReport {
  bool active = false;  // false while it is turned off or a tap is open
  uint64_t entries = 0;
  uint64_t capacity = 0;
  // installed = entries + aged + voided.
  uint64_t installed = 0;
  uint64_t aged = 0;
  uint64_t voided = 0;
  std::array<uint64_t, std::size(kFlowObstacleNames)> declined{};  // each time that a flow was tried
  std::array<Traffic, kVerdictCount> verdicts;                     // part of the policy's

  Traffic traffic() const {
    Traffic sum;
    for (const Traffic& part : verdicts) sum += part;
    return sum;
  }
};

}  // namespace weir
