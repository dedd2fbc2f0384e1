#include "weir/pipeline/module.h"
#include <algorithm>
#include "weir/pipeline/outputs.h"

namespace weir {
namespace {

struct ModuleRegistry {
  ModuleRegistry() { add_action(mirror_type()); }

  void add_action(const ActionType& type) {
    if (type.effect() == ActionType::Effect::Rejects || type.effect() == ActionType::Effect::Routes)
      return verdict_actions.push_back(&type);
    const auto place = std::ranges::lower_bound(action_names, type.name());
    actions.insert(actions.begin() + (place - action_names.begin()), &type);
    action_names.insert(place, type.name());
  }

  std::vector<Module> modules;
  std::vector<const ActionType*> actions;
  std::vector<std::string_view> action_names;
  std::vector<const ActionType*> verdict_actions;
};

ModuleRegistry& module_registry() {
  static ModuleRegistry registry;
  return registry;
}

}  // namespace

void register_module(Module module) {
  for (const ActionType* type : module.actions) module_registry().add_action(*type);
  module_registry().modules.push_back(std::move(module));
}

std::span<const Module> modules() { return module_registry().modules; }

const ActionType* find_action_type(std::string_view name) {
  for (const ActionType* type : module_registry().actions) {
    if (type->name() == name) return type;
  }
  return nullptr;
}

std::span<const std::string_view> action_type_names() { return module_registry().action_names; }

const ActionType& verdict_action(std::string_view verdict) {
  for (const ActionType* type : module_registry().verdict_actions) {
    if (type->name() == verdict) return *type;
  }
  throw Error("this program lacks the module for `" + std::string(verdict) + "`");
}

}  // namespace weir
