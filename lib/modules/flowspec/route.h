// A FlowSpec route, and the names of its rules. Any thread may use all of this.
#pragma once

#include <optional>

#include "weir/modules/flowspec/flow.h"

namespace weir::flowspec {

// What a route's extended communities ask for. With none of it, the route accepts.
struct Actions {
  std::optional<float> bytes_per_second;  // neither rate is negative or NaN
  std::optional<float> packets_per_second;
  std::optional<uint8_t> dscp;
  bool sample = false;
  bool go_on = false;    // the RFC's terminal bit, which asks for later routes when it is set
  std::string redirect;  // a route target such as 65000:100, or kToNextHop

  static constexpr std::string_view kToNextHop = "next-hop";

  bool discards() const { return bytes_per_second == 0.0F || packets_per_second == 0.0F; }
  std::string text() const;  // such as "rate 8000 bps, mark 10, go on"
  bool operator==(const Actions&) const = default;
};

struct Route {
  Nlri nlri;
  Actions actions;
};

// Rules whose names start so belong to `weir flowspec`.
inline constexpr std::string_view kRulePrefix = "flowspec-";

// The component `port` takes a rule for each of the two ports.
inline constexpr size_t kMostRulesOfRoute = 2;

// It depends on the NLRI alone, so a route finds its rules again after any restart.
std::string route_name(ByteView nlri);
inline std::string rule_name(const std::string& route, size_t index) {
  return index == 0 ? route : route + "-2";
}

}  // namespace weir::flowspec
