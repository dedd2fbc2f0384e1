#include "weir/control/placement_watch.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/packet/match.h"

namespace weir::control {
namespace {

constexpr size_t kMostWatchedRules = 200'000;  // more would hold a change up for too long
constexpr size_t kMostPlacementNotes = 5;

}  // namespace

PlacementWatch::PlacementWatch(const Policy& policy) : policy_(policy) {
  if (!can_forecast()) return;
  policy.offload()->forecast([&](size_t stage, std::string_view rule, const Placement& placement) {
    before_.emplace(describe(stage, rule), Before{placement.in_kernel, placement.diverts});
  });
}

bool PlacementWatch::can_forecast() const {
  size_t rules = 0;
  for (size_t stage = 0; stage < policy_.layout().stages.size(); ++stage) rules += policy_.rule_count(stage);
  return policy_.offload() != nullptr && rules <= kMostWatchedRules;
}

bool PlacementWatch::is_worth_it(const Change& change) {
  const Treatment* const treatment = change.rule.treatment;
  if (treatment == nullptr) return false;
  if (treatment->goes_on() || !treatment->actions.empty()) return true;
  try {
    TermReader reader(change.rule.match);
    Term term;
    return !reader.next(term) || term.field != Field::SrcIp || term.names_set() || term.negated ||
           !reader.unread().empty();
  } catch (const InputError&) {
    return true;  // it is not a flower rule
  }
}

std::string PlacementWatch::describe(size_t stage, std::string_view rule) const {
  const std::vector<StageSpec>& stages = policy_.layout().stages;
  if (stage == stages.size()) return "`default`";
  return fmt::format("rule '{}' of stage '{}'", rule, stages[stage].name);
}

void PlacementWatch::report(Reply& reply) const noexcept {
  if (before_.empty()) return;
  try {
    if (!can_forecast()) return;
    size_t count = 0;
    policy_.offload()->forecast([&](size_t stage, std::string_view rule, const Placement& now) {
      if (now.in_kernel) return;
      const std::string name = describe(stage, rule);
      const auto found = before_.find(name);
      const Before before = found != before_.end() ? found->second : Before();
      if ((!before.in_kernel && (before.diverts || !now.diverts)) || ++count > kMostPlacementNotes) return;
      reply.note(
          before.in_kernel
              ? fmt::format("warning: {} moves out of XDP, to the slower workers: {}", name, now.why_not)
              : fmt::format("warning: the packets of {} move out of XDP, for the rules behind it too: {}",
                            name, now.why_not));
    });
    if (count > kMostPlacementNotes)
      reply.note(
          fmt::format("warning: so do {} more; `weirctl rules` shows which", count - kMostPlacementNotes));
  } catch (const std::exception&) {
    return;  // out of memory, and the change itself is made
  }
}

}  // namespace weir::control
