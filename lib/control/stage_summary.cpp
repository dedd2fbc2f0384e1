#include "weir/control/stage_summary.h"

#include <fmt/core.h>

#include "weir/base/table.h"
#include "weir/base/text.h"
#include "weir/pipeline/rule_table.h"

namespace weir::control {
namespace {

std::vector<std::string> costly_rule_names(const Policy& policy, size_t stage, const LookupBound& bound) {
  std::vector<std::string> names;
  for (const RuleId id : bound.costly) {
    if (const std::optional<RuleInfo> rule = policy.rule_by_id(stage, id))
      names.emplace_back(rule->spec.name);
  }
  return names;
}

std::string describe_high_bound(const Policy& policy, size_t stage, const LookupBound& bound) {
  const std::vector<std::string> names = costly_rule_names(policy, stage, bound);
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + quote_for_message(name);
  if (bound.costly_count > names.size())
    list += fmt::format(" and {} more", bound.costly_count - names.size());
  return fmt::format("note: a packet can cost stage {} {} steps, because of rules that {}: {}",
                     quote_for_message(policy.layout().stages[stage].name), bound.steps, bound.reason, list);
}

}  // namespace

StageSummary summarise_stages(const Policy& policy) {
  if (policy.layout().stages.empty()) return {};
  Table table({"STAGE", "TYPE", "RULES", "BOUND"}, 2);
  std::vector<std::string> notes;
  for (size_t index = 0; index < policy.layout().stages.size(); ++index) {
    const StageSpec& stage = policy.layout().stages[index];
    const std::optional<LookupBound> bound = policy.table(index).bound();
    table.add({stage.name, std::string(stage.type->name()), std::to_string(policy.rule_count(index)),
               bound ? std::to_string(bound->steps) : "-"});
    if (bound && !bound->costly.empty()) notes.push_back(describe_high_bound(policy, index, *bound));
  }
  return {table.text(), notes};
}

void add_stage_summaries(Report& list, const Policy& policy) {
  for (size_t index = 0; index < policy.layout().stages.size(); ++index) {
    Report& stage = list.object();
    const std::string& name = policy.layout().stages[index].name;
    stage.label("stage", name).add("name", name);
    stage.add("type", policy.layout().stages[index].type->name());
    stage.add("rules", policy.rule_count(index));
    const std::optional<LookupBound> bound = policy.table(index).bound();
    if (!bound) {
      stage.add("bound", std::nullopt);
      continue;
    }
    Report& out = stage.object("bound");
    out.add("steps", bound->steps,
            Metric::gauge("stage_bound_steps", "The most work that a packet can cost the stage."));
    out.add("tables", bound->tables);
    out.add("vector_bits", bound->vector_bits);
    out.add("checks", bound->checks);
    out.add("costly_count", bound->costly_count);
    Report& costly = out.list("costly_rules");
    for (const std::string& rule : costly_rule_names(policy, index, *bound)) costly.add({}, rule);
  }
}

}  // namespace weir::control
