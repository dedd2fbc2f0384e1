#include "weir/control/map_command.h"

#include <fmt/core.h>

#include "weir/base/table.h"
#include "weir/base/text.h"
#include "weir/cls/rule_map.h"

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

RuleMap& choose_map(const std::vector<RuleMap*>& maps, std::string_view name) {
  std::vector<std::string_view> names;
  for (RuleMap* map : maps) {
    if (map->name() == name) return *map;
    names.push_back(map->name());
  }
  throw InputError("the rule has no map " + quote_for_message(name) + suggest(name, names));
}

std::string describe_maps(const std::vector<RuleMap*>& maps, bool as_json) {
  Table table({"map", "kind", "key", "value", "entries", "capacity"}, 4);
  std::string json;
  for (const RuleMap* map : maps) {
    const RuleMap::Summary about = map->summary();
    table.add({std::string(about.name), std::string(about.kind), about.key, about.value,
               std::to_string(about.entries), std::to_string(about.capacity)});
    json += fmt::format(R"({}{{"name":{},"kind":"{}","entries":{},"capacity":{}}})", json.empty() ? "" : ",",
                        json_string(about.name), about.kind, about.entries, about.capacity);
  }
  return as_json ? "{\"maps\":[" + json + "]}\n" : table.text();
}

// The text is YAML, as a rule's `maps` takes it.
std::string list_entries(RuleMap& map, bool as_json) {
  std::string out;
  map.for_each([&](const std::string& key, const std::string& value) {
    out += as_json ? fmt::format(R"({}{{"key":{},"value":{}}})", out.empty() ? "" : ",", json_string(key),
                                 json_string(value))
                   : fmt::format("{}: {}\n", yaml_value(key), yaml_value(value));
  });
  return as_json ? "{\"entries\":[" + out + "]}\n" : out;
}

[[noreturn]] void refuse_absent_key(const RuleMap& map, std::string_view key) {
  throw InputError(
      fmt::format("the map {} has no key {}", quote_for_message(map.name()), quote_for_message(key)));
}

}  // namespace

void run_map_command(Policy& policy, const Command& command, Reply& reply) {
  command.takes({"format", "op", "stage", "rule", "map", "key", "value", "if_exists"});
  const bool as_json = command.wants_json();
  const std::vector<RuleMap*> maps = maps_named_in(policy, command);
  const std::string_view op = command.text("op");
  if (op == "list" && command.text("map").empty()) return reply.output(describe_maps(maps, as_json));

  RuleMap& map = choose_map(maps, command.text("map"));
  const std::string_view key = command.text("key");
  if (op == "list") {
    reply.output(list_entries(map, as_json));
  } else if (op == "get") {
    const std::optional<std::string> value = map.get(key);
    if (!value) refuse_absent_key(map, key);
    reply.output(as_json ? "{\"value\":" + json_string(*value) + "}\n" : *value + "\n");
  } else if (op == "set") {
    map.set(key, command.text("value"));
  } else if (op == "del") {
    if (!map.erase(key) && !command.flag("if_exists")) refuse_absent_key(map, key);
  } else {
    throw InputError(fmt::format("op is {}; expected list, get, set or del", quote_for_message(op)));
  }
}

}  // namespace weir::control
