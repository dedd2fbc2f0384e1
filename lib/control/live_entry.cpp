#include "weir/control/live_entry.h"
#include <algorithm>
#include "weir/base/duration.h"
#include "weir/config/rule_text.h"
#include "weir/control/sent_verdict.h"

namespace weir::control {

state::TimeLeft LiveEntry::until(Deadline deadline) const {
  if (deadline == Deadline()) return {};
  return std::clamp(std::chrono::ceil<state::TimeLeft>(deadline - now_), state::TimeLeft(1),
                    kLongestDuration);
}

void LiveEntry::live_rule(const RuleSpec& live, const StageType& type) {
  state::SavedRule saved{
      .name = live.name, .priority = live.priority, .place = live.sequence, .time_left = until(live.expires)};
  // Only flower's encoding is promised to last.
  if (type.name() != "flower") {
    const std::string text = print_rule(live, type);
    saved.is_text = true;
    saved.body = text;
    return rule(saved);
  }
  const Treatment& treatment = *live.treatment;
  Bytes& encoded = encoded_[&treatment];
  if (encoded.empty() && treatment.target.size() <= wire::kMaxShortText) {
    encoded = {static_cast<char>(sent_verdict(treatment)), static_cast<char>(treatment.target.size())};
    const std::span<const ActionSpec> actions = treatment.listed_actions();
    encoded += treatment.target + (actions.empty() ? "" : print_actions(actions));
  }
  const std::string text = encoded.empty() ? print_rule(live, type) : "";
  saved.is_text = encoded.empty();
  saved.body = saved.is_text ? ByteView(text) : live.match;
  saved.extra = encoded;
  rule(saved);
}

}  // namespace weir::control
