#include "weir/control/rule_listing.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/config/config_printer.h"
#include "weir/config/rule_text.h"
#include "weir/modules/balancer/balancer.h"
#include "weir/modules/balancer/service_text.h"

namespace weir::control {
namespace {

std::optional<Placement> placement_of(const Policy& policy, size_t stage, RuleId id = 0) {
  return policy.offload() != nullptr ? policy.offload()->placement(stage, id) : std::nullopt;
}

std::string placement_text(const Placement& placement) {
  return placement.in_kernel ? "in XDP" : "not in XDP: " + placement.why_not;
}

std::string placement_json(const std::optional<Placement>& placement) {
  if (!placement) return "null";
  return fmt::format(R"({{"active":{},"why_not":{},"packets":{},"bytes":{}}})", placement->in_kernel,
                     placement->in_kernel ? "null" : json_string(placement->why_not),
                     placement->dropped_there.packets, placement->dropped_there.bytes);
}

std::string rule_comment(const RuleSpec& rule, const std::optional<Placement>& placement) {
  std::string comment = rule.origin == Origin::Runtime ? "run time" : "";
  if (rule.expires != Deadline()) comment = "run time, expires in " + print_duration(time_left(rule.expires));
  if (placement) comment.append(comment.empty() ? "" : "; ").append(placement_text(*placement));
  return comment;
}

}  // namespace

void list_rules_yaml(const Policy& policy, const Config& settings, const SetStore& sets, Reply& reply) {
  std::string text;
  ConfigPrinter printer(text);
  printer.begin(settings.ports, settings.host, settings.control);
  for (const LiveSet& set : sets.all())
    printer.set(set.declared, set.has_runtime_changes() ? "changed at run time; see `weirctl set list`" : "");
  text += print_balancer(policy.balancer().in_force());
  for (size_t stage = 0; stage < policy.layout().stages.size(); ++stage) {
    printer.stage(policy.layout().stages[stage]);
    policy.for_each_rule(stage, [&](const RuleInfo& rule) {
      printer.rule(rule.spec, rule_comment(rule.spec, placement_of(policy, stage, rule.id)));
      reply.output_if_long(text);
    });
  }
  printer.end(policy.layout());
  if (const auto placement = placement_of(policy, policy.layout().stages.size()))
    text.insert(text.size() - 1, "  # " + placement_text(*placement));
  reply.output(text);
}

void list_rules_json(const Policy& policy, Reply& reply) {
  std::string json = fmt::format(R"({{"policy_version":{},"rules":[)", policy.version());
  const char* separator = "";
  for (size_t index = 0; index < policy.layout().stages.size(); ++index) {
    const StageSpec& stage = policy.layout().stages[index];
    const std::string stage_name = json_string(stage.name);
    policy.for_each_rule(index, [&](const RuleInfo& rule) {
      const RuleSpec& spec = rule.spec;
      json += fmt::format(
          R"({}{{"stage":{},"name":{},"priority":{},"origin":"{}","line":{},"ttl_ms":{},"rule":{},"xdp":{}}})",
          std::exchange(separator, ","), stage_name, json_string(spec.name), spec.priority,
          spec.origin == Origin::File ? "file" : "runtime",
          spec.line == 0 ? "null" : std::to_string(spec.line),
          spec.expires == Deadline() ? "null" : std::to_string(time_left(spec.expires).count()),
          json_string(print_rule(spec, *stage.type)), placement_json(placement_of(policy, index, rule.id)));
      reply.output_if_long(json);
    });
  }
  reply.output(json + R"(],"default_xdp":)" +
               placement_json(placement_of(policy, policy.layout().stages.size())) + "}\n");
}

}  // namespace weir::control
