#include "weir/control/reload_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/config/file_section.h"
#include "weir/config/rule_text.h"
#include "weir/pipeline/module.h"

namespace weir::control {
namespace {

constexpr std::string_view kDifferenceNames[Difference::kKinds] = {"added", "removed", "changed",
                                                                   "moved", "adopted", "orphaned"};

}  // namespace

std::vector<std::string_view> changed_settings(const Config& now, const Config& next,
                                               std::span<const std::unique_ptr<ReloadStep>> steps) {
  std::vector<std::string_view> names;
  if (now.layout.stages != next.layout.stages) names.emplace_back("stages");

  if (now.layout.unmatched != next.layout.unmatched) names.emplace_back("default");
  if (now.layout.malformed != next.layout.malformed) names.emplace_back("malformed");
  if (now.layout.early_drop != next.layout.early_drop) names.emplace_back("early_drop");
  if (now.layout.flow_offload != next.layout.flow_offload) names.emplace_back("flow_offload");
  if (now.layout.flow_cache != next.layout.flow_cache) names.emplace_back("flow_cache");
  for (const auto& step : steps) {
    if (!step->changed_section().empty()) names.push_back(step->changed_section());
  }
  for (const Module& module : modules()) {
    for (const FileSection* section : module.sections) {
      if (section->differs != nullptr && section->differs(now.layout, next.layout))
        names.push_back(section->key);
    }
  }
  if (now.host != next.host) names.emplace_back("host");
  if (now.control.group != next.control.group) names.emplace_back("control");
  if (now.control.run.idle != next.control.run.idle) names.emplace_back("idle");
  if (now.control.run.on_exit != next.control.run.on_exit) names.emplace_back("on_exit");
  return names;
}

std::string summarize_reload(const ReloadPlan& plan, std::span<const std::string_view> settings) {
  std::string text = "rules: ";
  for (size_t kind = 0; kind < Difference::kKinds; ++kind) {
    const size_t count = plan.count(static_cast<Difference::Kind>(kind));
    if (count != 0) text += fmt::format("{} {}, ", count, kDifferenceNames[kind]);
  }
  text += fmt::format("{} unchanged", plan.unchanged());
  for (const std::string_view& name : settings) {
    text.append(&name == settings.data() ? "; settings changed: " : ", ").append(name);
  }
  return text;
}

std::string differences_text(const ReloadPlan& plan, size_t most) {
  const std::span<const Difference> all = plan.differences();
  std::string text;
  for (const Difference& difference : all.first(std::min(most, all.size()))) {
    text += fmt::format("{:<9}{}: {}\n", kDifferenceNames[static_cast<size_t>(difference.kind)],
                        yaml_scalar(difference.stage->name),
                        print_rule(difference.rule, *difference.stage->type));
  }
  if (all.size() > most) text += fmt::format("and {} more\n", all.size() - most);
  return text;
}

void write_differences(JsonWriter& json, const ReloadPlan& plan, std::span<const std::string_view> settings) {
  for (size_t kind = 0; kind < Difference::kKinds; ++kind) {
    json.array(kDifferenceNames[kind], [&] {
      for (const Difference& difference : plan.differences()) {
        if (static_cast<size_t>(difference.kind) != kind) continue;
        json.object([&] {
          json.field("stage", difference.stage->name);
          json.field("name", difference.rule.name);
        });
      }
    });
  }
  json.field("unchanged", plan.unchanged());
  json.values("settings", settings);
}

}  // namespace weir::control
