// What `weir flowspec` and the daemon tell each other in the command `flowspec`. Rules travel in ordinary
// batches; these records let the daemon list the routes behind them, and hand those to the next receiver.
#pragma once

#include <chrono>

#include "weir/modules/flowspec/route.h"

namespace weir::flowspec {

// The daemon refuses a receiver that has another.
inline constexpr unsigned kRecordsVersion = 2;

enum class RouteState : uint8_t {
  InForce,
  Stale,  // in force, but its session has ended
  LeftOut,
  Gone
};

struct RouteRecord {
  Route route;
  RouteState state = RouteState::InForce;
  uint32_t priority = 0;
  uint32_t place = 0;  // among the routes that go on
  std::string reason;  // why it is left out
};

void append_record(Bytes& out, const RouteRecord& record);
std::vector<RouteRecord> read_records(ByteView bytes);  // throws InputError

// What a receiver finds when it attaches to a stage.
struct StageContent {
  struct Rule {
    std::string name;
    uint32_t priority = 0;
    std::chrono::milliseconds time_left{0};  // zero if it lasts
  };

  std::vector<Rule> rules;          // those with kRulePrefix
  std::vector<RouteRecord> routes;  // those in force

  Bytes encode() const;
  static StageContent decode(ByteView bytes);  // throws InputError
};

}  // namespace weir::flowspec
