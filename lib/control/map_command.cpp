#include "weir/control/map_command.h"

#include <fmt/core.h>

#include "weir/base/table.h"
#include "weir/base/text.h"
#include "weir/cls/rule_map.h"
#include "weir/telemetry/report.h"

namespace weir::control {
namespace {

std::vector<RuleMap*> maps_named_in(Policy& policy, const Command& command) {
  const std::string_view stage_name = command.text("stage");
  const std::optional<size_t> stage = policy.find_stage(stage_name);
  if (!stage) {
    std::vector<std::string_view> names;
    for (const StageSpec& spec : policy.layout().stages) names.push_back(spec.name);
    throw InputError("there is no stage " + quote_for_message(stage_name) + suggest(stage_name, names));
  }
  if (auto maps = policy.rule_maps(*stage, command.text("rule"))) return std::move(*maps);
  throw InputError(fmt::format("stage {} has no rule {}", quote_for_message(stage_name),
                               quote_for_message(command.text("rule"))));
}

RuleMap& map_named_in(Policy& policy, const Command& command) {
  const std::string_view name = command.text("map");
  std::vector<std::string_view> names;
  for (RuleMap* map : maps_named_in(policy, command)) {
    if (map->name() == name) return *map;
    names.push_back(map->name());
  }
  throw InputError("the rule has no map " + quote_for_message(name) + suggest(name, names));
}

std::string maps_json(const std::vector<RuleMap*>& maps) {
  Report report;
  Report& list = report.list("maps");
  for (const RuleMap* map : maps) {
    const RuleMap::Summary about = map->summary();
    Report& item = list.object();
    item.add("name", about.name);
    item.add("kind", about.kind);
    item.add("entries", about.entries);
    item.add("capacity", about.capacity);
  }
  return report.json();
}

std::string maps_text(const std::vector<RuleMap*>& maps) {
  Table table({"map", "kind", "key", "value", "entries", "capacity"}, 4);
  for (const RuleMap* map : maps) {
    const RuleMap::Summary about = map->summary();
    table.add({std::string(about.name), std::string(about.kind), about.key, about.value,
               std::to_string(about.entries), std::to_string(about.capacity)});
  }
  return table.text();
}

std::string map_entries_json(RuleMap& map) {
  return json_line([&](JsonWriter& json) {
    json.array("entries", [&] {
      map.for_each([&](const std::string& key, const std::string& value) {
        json.object([&] {
          json.field("key", key);
          json.field("value", value);
        });
      });
    });
  });
}

// The text is YAML, as a rule's `maps` takes it.
std::string map_entries_text(RuleMap& map) {
  std::string out;
  map.for_each([&](const std::string& key, const std::string& value) {
    out += fmt::format("{}: {}\n", yaml_value(key), yaml_value(value));
  });
  return out;
}

[[noreturn]] void refuse_absent_key(const RuleMap& map, std::string_view key) {
  throw InputError(
      fmt::format("the map {} has no key {}", quote_for_message(map.name()), quote_for_message(key)));
}

void list_maps(Policy& policy, const Command& command, Reply& reply) {
  if (command.text("map").empty()) {
    const std::vector<RuleMap*> maps = maps_named_in(policy, command);
    return reply.output(command.wants_json() ? maps_json(maps) : maps_text(maps));
  }
  RuleMap& map = map_named_in(policy, command);
  reply.output(command.wants_json() ? map_entries_json(map) : map_entries_text(map));
}

void get_map_entry(Policy& policy, const Command& command, Reply& reply) {
  RuleMap& map = map_named_in(policy, command);
  const std::optional<std::string> value = map.get(command.text("key"));
  if (!value) refuse_absent_key(map, command.text("key"));
  reply.output(command.wants_json() ? json_line([&](JsonWriter& json) { json.field("value", *value); })
                                    : *value + "\n");
}

void set_map_entry(Policy& policy, const Command& command, Reply& /*reply*/) {
  map_named_in(policy, command).set(command.text("key"), command.text("value"));
}

void delete_map_entry(Policy& policy, const Command& command, Reply& /*reply*/) {
  RuleMap& map = map_named_in(policy, command);
  if (!map.erase(command.text("key")) && !command.flag("if_exists"))
    refuse_absent_key(map, command.text("key"));
}

}  // namespace

std::vector<CommandSpec> map_commands(Policy& policy) {
  const auto row = [&](std::string_view op, void (*run)(Policy&, const Command&, Reply&),
                       std::string (*log)(const Command&) = nullptr) {
    return CommandSpec{.name = "map",
                       .op = op,
                       .arguments = {"format", "stage", "rule", "map", "key", "value", "if_exists"},
                       .run = [&policy, run](const Call& call) { run(policy, call.command, call.reply); },
                       .log = log};
  };
  const auto describe = [](const Command& command) {
    return describe_command(command, {"stage", "rule", "map", "key", "value"});
  };
  return {row("list", list_maps), row("get", get_map_entry), row("set", set_map_entry, describe),
          row("del", delete_map_entry, describe)};
}

}  // namespace weir::control
