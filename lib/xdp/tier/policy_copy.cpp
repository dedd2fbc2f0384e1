#include "weir/xdp/tier/policy_copy.h"

#include "weir/cls/flower/flower.h"
#include "weir/modules/conntrack/tracking.h"
#include "weir/modules/sampling/sample.h"
#include "weir/packet/match.h"
#include "weir/pipeline/rule_table.h"

namespace weir::tier {
namespace {

constexpr size_t kCopySlice = 2048;

uint32_t own_rate(const Treatment& treatment) {
  return treatment.actions.size() == 1 ? treatment.actions[0].type->sample_rate(treatment.actions[0].argument)
                                       : 0;
}

}  // namespace

bool only_drops(const Treatment& treatment) {
  return treatment.verdict == Treatment::Kind::Drop &&
         (treatment.actions.empty() || own_rate(treatment) != 0);
}

bool is_readable(const StageSpec& stage) { return stage.type == &flower_type(); }

PolicyCopier::PolicyCopier(const Policy& policy)
    : policy_(policy),
      copy_{.ports = policy.ports(),
            .drops_unmatched = only_drops(policy.layout().unmatched) &&
                               policy.part<conntrack::Tracking>().connections() == nullptr,
            .sets = policy.sets()} {
  size_t rules = 0;
  for (const StageSpec& spec : policy.layout().stages) {
    const RuleTable& table = policy.table(copy_.stages.size());
    // XDP cannot know which packets a worker would have translated by then.
    const bool tracked = copy_.stages.size() >= policy.part<conntrack::Tracking>().first_stage();
    const bool copied = !tracked && is_readable(spec) && rules + table.size() <= kMostCopiedRules;
    // A plug-in is called even without rules, and may then abort a packet.
    const bool idle = table.size() == 0 && spec.type->plugin_file().empty();
    copy_.stages.push_back({spec, !copied && !idle, copied ? table.id_limit() : 0});
    if (!copied) continue;
    rules += table.size();
    copy_.stages.back().rules.reserve(table.size());
  }
}

bool PolicyCopier::advance() {
  for (size_t left = kCopySlice; stage_ < copy_.stages.size(); ++stage_, next_ = 0) {
    StageCopy& stage = copy_.stages[stage_];
    const RuleTable& table = policy_.table(stage_);
    for (; next_ < stage.id_limit; ++next_) {
      if (left-- == 0) return false;
      const std::optional<StageRule> rule = table.by_id(next_);
      if (!rule) continue;
      const Treatment& treatment = table.outcomes()[next_]->treatment;
      // XDP knows no notes. Without them the match is wider, which only sends more packets to the workers.
      const ByteView match = frame_terms(rule->match);
      const bool drops = !stage.spec.monitor && only_drops(treatment) && match.size() == rule->match.size();
      stage.rules.push_back({rule->order, stage.matches.size(), static_cast<uint32_t>(match.size()), next_,
                             drops ? own_rate(treatment) : 0, drops});
      stage.matches += match;
    }
  }
  return true;
}

}  // namespace weir::tier
