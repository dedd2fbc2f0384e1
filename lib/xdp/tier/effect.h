// What XDP can do for a rule, going by its verdict and actions alone.
#pragma once

#include "weir/pipeline/spec.h"
#include "weir/xdp/plan.h"

namespace weir::tier {

// A bit for each Field.
using FieldBits = uint64_t;
constexpr FieldBits bit_of(Field field) { return FieldBits{1} << static_cast<unsigned>(field); }
FieldBits fields_read_by(ByteView match);

struct Effect {
  XdpAction action = XdpAction::Unknown;  // beside the workers
  XdpAction held = XdpAction::Unknown;    // in their place
  Holding holding = Holding::Always;      // other than that only if it has `go_on`
  FieldBits rewrites = 0;                 // `held` leaves these as they are, so no later stage may read them
  bool operator==(const Effect&) const = default;

  bool decides() const { return action == XdpAction::Drop || action == XdpAction::Pass; }
  bool is_in_xdp() const { return decides() || action == XdpAction::GoOn; }
};

Effect effect_of(const Treatment& treatment, bool monitor);

uint32_t go_on_place(const Treatment& treatment);      // or 0
uint32_t own_sample_rate(const Treatment& treatment);  // or 0

// Whether the planner understands the stage's matches.
bool is_readable(const StageSpec& stage);

// For a rule of another stage: whether its packets are either dropped, or come to the next stage as they are.
bool only_filters(const StageSpec& stage, ByteView match, const Treatment& treatment);

}  // namespace weir::tier
