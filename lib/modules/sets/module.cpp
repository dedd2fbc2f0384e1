#include "weir/pipeline/module.h"
#include "weir/config/file_section.h"
#include "weir/modules/sets/set_text.h"
#include "weir/modules/sets/sets_daemon.h"

namespace weir {
namespace {

void read_sets(const Node& value, const FileReading& file) {
  Config& config = file.config;
  for (const Member& member : set_declarations(value)) {
    // A bad set keeps its name, so that the rules which use it are not blamed too.
    auto& addresses = config.sets[std::string(member.key.text())];
    try {
      addresses = config.extras.edit<DeclaredSets>().all.emplace_back(read_set(member, config)).list->set;
    } catch (const InputError& error) {
      file.note(error);
    }
  }
}

std::string print_sets(const Config& config) {
  std::string text = declared_sets(config).empty() ? "" : "sets:\n";
  for (const DeclaredSet& set : declared_sets(config)) text += "  " + print_set(set) + "\n";
  return text;
}

constexpr FileSection kSetsSection{.key = "sets", .read = read_sets, .print = print_sets};

}  // namespace

Module sets_module() {
  return {.name = "sets",
          .sections = {&kSetsSection},
          .make_daemon_part = make_part<control::SetsDaemon>,
          .make_saved_part = make_part<state::SavedSets>};
}

}  // namespace weir
