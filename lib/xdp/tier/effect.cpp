#include "weir/xdp/tier/effect.h"

#include <algorithm>

#include "weir/cls/flower/flower.h"
#include "weir/pipeline/action.h"

namespace weir::tier {

Effect effect_of(const Treatment& treatment, bool monitor) {
  using Kind = ActionType::Effect;
  const auto has_only = [&](std::initializer_list<Kind> kinds) {
    return std::ranges::all_of(treatment.actions, [&](const ActionSpec& action) {
      return std::ranges::count(kinds, action.type->effect()) != 0;
    });
  };
  const auto when = [](bool possible, XdpAction action) { return possible ? action : XdpAction::Unknown; };
  const auto needs_worker = [](const ActionSpec& action) {
    return action.type->effect() == Kind::Meters || action.type->effect() == Kind::GoesOn;
  };
  const bool plain = has_only({Kind::Marks});
  if (monitor)
    return {when(std::ranges::none_of(treatment.actions, needs_worker), XdpAction::GoOn), XdpAction::GoOn};
  if (treatment.verdict == Treatment::Kind::Drop) return {when(plain, XdpAction::Drop), XdpAction::Drop};
  if (treatment.verdict == Treatment::Kind::Pass) {
    return {when(plain, XdpAction::Pass),
            when(has_only({Kind::Marks, Kind::Meters, Kind::Directs}), XdpAction::Pass)};
  }
  // A later rule may read what any other action does, such as a mark.
  if (treatment.goes_on())
    return {when(plain, XdpAction::GoOn), when(has_only({Kind::Marks, Kind::Meters}), XdpAction::GoOn)};
  // Without workers the kernel can do the same: it takes what is for this host, and forwards if it may.
  if (treatment.routes()) {
    const auto can_be_skipped = [](const ActionSpec& action) {
      const Kind kind = action.type->effect();
      return kind == Kind::Marks || kind == Kind::Meters || kind == Kind::Directs ||
             action.type->name() == "clamp_mss";
    };
    return {XdpAction::Unknown,
            when(std::ranges::all_of(treatment.listed_actions(), can_be_skipped), XdpAction::Pass)};
  }
  return {XdpAction::Send, XdpAction::Send};
}

uint32_t own_sample_rate(const Treatment& treatment) {
  for (const ActionSpec& action : treatment.actions) {
    if (const uint32_t rate = action.type->sample_rate(action.argument); rate != 0) return rate;
  }
  return 0;
}

bool is_readable(const StageSpec& stage) { return stage.type == &flower_type(); }

}  // namespace weir::tier
