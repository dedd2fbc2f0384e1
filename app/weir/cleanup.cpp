#include "weir/xdp/cleanup.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

#include "command.h"
#include "console.h"
#include "weir/base/json.h"
#include "weir/control/state/run_changes.h"
#include "weir/netdev/run_files.h"

namespace weir::app {
namespace {

std::string cleanup_json(const Cleaned& cleaned, size_t forgotten) {
  return json_line([&](JsonWriter& json) {
    json.field("dead_pins", cleaned.dead_pins);
    json.field("forgot_changes", forgotten != 0);
    json.array("interfaces", [&] {
      for (const CleanedInterface& each : cleaned.interfaces) {
        json.object([&] {
          json.field("name", each.name);
          json.field("removed_program", each.removed_program);
          json.values("restored", each.restored);
          json.values("problems", each.problems);
        });
      }
    });
  });
}

std::string cleanup_text(const Cleaned& cleaned, size_t forgotten) {
  std::string text;
  for (const CleanedInterface& each : cleaned.interfaces) {
    if (each.removed_program) text += each.name + ": removed the XDP program; the filter is lifted\n";
    for (const std::string& setting : each.restored)
      text += fmt::format("{}: restored {}\n", each.name, setting);
    for (const std::string& problem : each.problems)
      text += fmt::format("{}: NOT CLEAN: {}\n", each.name, problem);
  }
  if (cleaned.dead_pins != 0)
    text += fmt::format("removed pins of interfaces that are gone: {}\n", cleaned.dead_pins);
  if (forgotten != 0) text += "forgot the changes made at run time\n";
  return text.empty() ? "nothing to clean up\n" : text;
}

size_t forget_changes(std::span<const std::string> named, const Cleaned& cleaned) {
  return state::forget_run_changes(changes_prefix(), [&](const std::string& name) {
    const auto found = std::ranges::find(cleaned.interfaces, name, &CleanedInterface::name);
    if (found != cleaned.interfaces.end()) return found->removed_program || found->problems.empty();
    return named.empty() || std::ranges::count(named, name) != 0;
  });
}

void run_cleanup(const Arguments& arguments) {
  const bool only_held = arguments.has("held");
  if (only_held && !arguments.words.empty()) throw InputError("weir cleanup: --held takes no interfaces");
  const std::vector<std::string> names = only_held ? find_held_interfaces() : arguments.words;
  const bool is_idle = only_held && names.empty();
  const Cleaned cleaned = is_idle ? Cleaned() : clean_up(names);
  const size_t forgotten = is_idle ? 0 : forget_changes(names, cleaned);
  print_data(arguments.has("json") ? cleanup_json(cleaned, forgotten) : cleanup_text(cleaned, forgotten));
  if (std::any_of(cleaned.interfaces.begin(), cleaned.interfaces.end(),
                  [](const CleanedInterface& each) { return !each.problems.empty(); })) {
    throw Error("not every interface is clean");
  }
}

}  // namespace

Command cleanup_command() {
  return {
      .name = "cleanup",
      .synopsis = "[INTERFACE... | --held] [--json]",
      .summary = "remove what a stopped or killed weir left (needs root)",
      .details =
          "Removes the XDP programs that `on_exit` kept, and restores the settings that weir changed, on\n"
          "these interfaces or on all of this network namespace. Their traffic then goes to the kernel\n"
          "unfiltered, and the changes made at run time are forgotten, unless --state has them.\n"
          "It leaves alone a running weir and all that is not weir's.\n"
          "Exits with 1 if something of weir's is left.",
      .most_words = SIZE_MAX,
      .options = {{"held", nullptr, "lift only what this systemd unit left with `on_exit: hold`"},
                  {"json", nullptr, "print what was done as JSON"}},
      .run = run_cleanup};
}

}  // namespace weir::app
