// What XDP can do for a rule, going by its verdict and actions alone.
#pragma once

#include "weir/pipeline/spec.h"
#include "weir/xdp/plan.h"

namespace weir::tier {

struct Effect {
  XdpAction action = XdpAction::Unknown;  // beside the workers
  XdpAction held = XdpAction::Unknown;    // in their place
  bool operator==(const Effect&) const = default;

  bool decides() const { return action == XdpAction::Drop || action == XdpAction::Pass; }
  bool is_in_xdp() const { return decides() || action == XdpAction::GoOn; }
};

Effect effect_of(const Treatment& treatment, bool monitor);

// For an entry that more packets meet than meet its rule.
inline Effect effect_of_guard(bool monitor) {
  return {.held = monitor ? XdpAction::GoOn : XdpAction::Unknown};
}

uint32_t own_sample_rate(const Treatment& treatment);  // or 0

// Whether the planner understands the stage's matches.
bool is_readable(const StageSpec& stage);

}  // namespace weir::tier
