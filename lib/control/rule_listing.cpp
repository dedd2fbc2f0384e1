#include "weir/control/rule_listing.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "weir/base/duration.h"
#include "weir/config/config_printer.h"
#include "weir/config/rule_text.h"

namespace weir::control {
namespace {

std::optional<Placement> placement_of(const Policy& policy, size_t stage, RuleId id = 0) {
  return policy.offload() != nullptr ? std::optional(policy.offload()->placement(stage, id)) : std::nullopt;
}

std::string placement_text(const Placement& placement) {
  return placement.in_kernel ? "in XDP" : "not in XDP: " + placement.why_not;
}

void write_placement(JsonWriter& json, std::string_view key, const std::optional<Placement>& placement) {
  if (!placement) return json.field(key, std::nullopt);
  json.object(key, [&] {
    json.field("active", placement->in_kernel);
    json.field_or_null("why_not", !placement->in_kernel, placement->why_not);
    json.field("packets", placement->counted_there.packets);
    json.field("bytes", placement->counted_there.bytes);
  });
}

void write_listed_rule(JsonWriter& json, const Policy& policy, size_t index, const RuleInfo& rule) {
  const StageSpec& stage = policy.layout().stages[index];
  const RuleSpec& spec = rule.spec;
  json.field("stage", stage.name);
  json.field("name", spec.name);
  json.field("priority", spec.priority);
  constexpr std::string_view kOrigins[] = {"file", "runtime", "automatic"};
  json.field("origin", kOrigins[static_cast<unsigned>(spec.origin)]);
  json.field_or_null("line", spec.line != 0, spec.line);
  json.field("ttl_ms",
             spec.expires != Deadline() ? std::optional(time_left(spec.expires).count()) : std::nullopt);
  json.field("rule", print_rule(spec, *stage.type));
  write_placement(json, "xdp", placement_of(policy, index, rule.id));
}

std::string rule_comment(const RuleSpec& rule, const std::optional<Placement>& placement) {
  constexpr std::string_view kOrigins[] = {"", "run time", "automatic"};
  std::string comment(kOrigins[static_cast<unsigned>(rule.origin)]);
  if (rule.expires != Deadline())
    comment.append(comment.empty() ? "" : ", ")
        .append("expires in " + print_duration(time_left(rule.expires)));
  if (placement) comment.append(comment.empty() ? "" : "; ").append(placement_text(*placement));
  return comment;
}

}  // namespace

void list_rules_yaml(const Policy& policy, const Config& settings, const DaemonParts& parts, Reply& reply) {
  std::string text;
  ConfigPrinter printer(text);
  printer.begin(settings.ports, settings.host, settings.control);
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::optional<std::string> in_force = parts[i]->print_in_force();
    text += in_force ? *in_force : print_sections(modules()[i], settings);
  }
  for (size_t stage = 0; stage < policy.layout().stages.size(); ++stage) {
    printer.stage(policy.layout().stages[stage]);
    policy.for_each_rule(stage, [&](const RuleInfo& rule) {
      // A listing may be applied, which must not make a module's rule permanent.
      RuleSpec listed = rule.spec;
      if (listed.origin == Origin::Module)
        listed.expires = std::chrono::steady_clock::now() + std::chrono::minutes(1);
      printer.rule(listed, rule_comment(rule.spec, placement_of(policy, stage, rule.id)));
      reply.output_if_long(text);
    });
  }
  printer.end(policy.layout());
  if (const auto placement = placement_of(policy, policy.layout().stages.size()))
    text.insert(text.size() - 1, "  # " + placement_text(*placement));
  reply.output(text);
}

void list_rules_json(const Policy& policy, Reply& reply) {
  const size_t stages = policy.layout().stages.size();
  std::string text;
  JsonWriter json(text);
  json.object([&] {
    json.field("policy_version", policy.version());
    json.array("rules", [&] {
      for (size_t stage = 0; stage < stages; ++stage) {
        policy.for_each_rule(stage, [&](const RuleInfo& rule) {
          json.object([&] { write_listed_rule(json, policy, stage, rule); });
          reply.output_if_long(text);
        });
      }
    });
    write_placement(json, "default_xdp", placement_of(policy, stages));
  });
  reply.output(text + "\n");
}

}  // namespace weir::control
