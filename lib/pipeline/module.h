// The one interface between weir and its features. See docs/internals/architecture.md.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>
#include "weir/pipeline/action.h"

namespace weir {

class Policy;
class PolicyPart;
struct FileSection;

namespace control {
class DaemonContext;
class DaemonPart;
}  // namespace control

namespace state {
class SavedPart;
}

// What a feature adds to weir. It sets only the members that it needs, and each layer reads only its own.
struct Module {
  std::string_view name;

  std::vector<const ActionType*> actions;

  // Its keys of the rule file; see config/file_section.h.
  std::vector<const FileSection*> sections;

  // Its state in each policy, with its counters and its hook on the packet path; see pipeline/policy_part.h.
  std::unique_ptr<PolicyPart> (*make_policy_part)(Policy&) = nullptr;

  // Its commands, and its share in reloads and in saving; see control/daemon_part.h.
  std::unique_ptr<control::DaemonPart> (*make_daemon_part)(control::DaemonContext&) = nullptr;

  // What reads its records of the journal; see control/state/saved.h.
  std::unique_ptr<state::SavedPart> (*make_saved_part)() = nullptr;
};

// For the last three: make_part<Mine> calls Mine's constructor.
template <class Part, class Base, class... Context>
std::unique_ptr<Base> make_part(Context&... context) {
  return std::make_unique<Part>(context...);
}

// Only before main begins, as lib/modules/registry.cpp does. From then on any thread may call the others.
void register_module(Module module);

std::span<const Module> modules();

// Null if there is no such action.
const ActionType* find_action_type(std::string_view name);
std::span<const std::string_view> action_type_names();  // in alphabetical order

// The action behind the verdict `reject` or `route`; the two above leave those out. Throws Error if no module
// has it.
const ActionType& verdict_action(std::string_view verdict);

}  // namespace weir
