#include "weir/xdp/tier/policy_copy.h"

#include "weir/modules/conntrack/tracking.h"
#include "weir/modules/fragments/settings.h"
#include "weir/pipeline/rule_table.h"

namespace weir::tier {
namespace {

constexpr size_t kCopySlice = 2048;

bool has_only_filters(const StageSpec& spec, const RuleTable& table) {
  if (is_readable(spec) || !spec.type->plugin_file().empty()) return false;
  for (RuleId id = 0; id < table.id_limit(); ++id) {
    const std::optional<StageRule> rule = table.by_id(id);
    if (rule && !only_filters(spec, rule->match, table.outcomes()[id]->treatment)) return false;
  }
  return true;
}

}  // namespace

XdpTracking tracking_of(const Policy& policy) {
  const auto& tracking = policy.part<conntrack::Tracking>();
  if (tracking.connections() == nullptr) return XdpTracking::None;
  return tracking.settings().explicit_commit ? XdpTracking::InWorkers : XdpTracking::Host;
}

PolicyCopier::PolicyCopier(const Policy& policy)
    : policy_(policy),
      copy_{.ports = policy.ports(),
            .unmatched = effect_of(policy.layout().unmatched, false),
            .passes_malformed = policy.layout().malformed.verdict == Treatment::Kind::Pass,
            .follows_fragments = policy.layout().settings.get<fragments::Settings>().follow,
            .tracking = tracking_of(policy),
            .tracked_stages = policy.part<conntrack::Tracking>().stages(),
            .sets = policy.sets()} {
  size_t rules = 0;
  for (const StageSpec& spec : policy.layout().stages) {
    const RuleTable& table = policy.table(copy_.stages.size());
    const bool copied = is_readable(spec) && rules + table.size() <= kMostCopiedRules;
    // A plug-in is called even without rules, and may then abort a packet.
    const bool idle = table.size() == 0 && spec.type->plugin_file().empty();
    copy_.stages.push_back(
        {spec, !copied && !idle, copied ? table.id_limit() : 0, has_only_filters(spec, table)});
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
      const bool jumps = treatment.verdict == Treatment::Kind::Goto && !stage.spec.monitor;
      stage.rules.push_back({rule->order, stage.matches.size(), static_cast<uint32_t>(rule->match.size()),
                             next_, own_sample_rate(treatment), effect_of(treatment, stage.spec.monitor),
                             jumps ? static_cast<uint16_t>(policy_.find_stage(treatment.target).value_or(0))
                                   : RuleCopy::kNoJump,
                             go_on_place(treatment)});
      stage.matches += rule->match;
    }
  }
  return true;
}

}  // namespace weir::tier
