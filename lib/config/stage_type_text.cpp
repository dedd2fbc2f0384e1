#include "weir/config/stage_type_text.h"

#include <fmt/core.h>

#include "weir/base/regular_file.h"
#include "weir/base/text.h"
#include "weir/cls/plugin/loader.h"
#include "weir/cls/registry.h"

namespace weir {
namespace {

const StageType* built_in_type(const Node& node) {
  const std::vector<std::string_view> names = stage_type_names();
  for (const std::string_view name : names) {
    if (equals_ignoring_case(name, node.text())) return find_stage_type(name);
  }
  node.fail(
      fmt::format("unknown stage type {}{}", quote_for_message(node.text()), suggest(node.text(), names)));
}

const StageType& plugin_type_at(const Node& plugin, const std::filesystem::path& directory) {
  try {
    return load_plugin(absolute_file_name(directory, plugin));
  } catch (const InputError& error) {
    plugin.fail(error.what());
  }
}

}  // namespace

const StageType* parse_stage_type(const Node* type, const Node* plugin,
                                  const std::filesystem::path& directory,
                                  std::span<const StageSpec> earlier_stages) {
  if (plugin == nullptr) return type != nullptr ? built_in_type(*type) : find_stage_type("flower");
  const StageType& loaded = plugin_type_at(*plugin, directory);
  const std::string name = quote_for_message(loaded.name());
  if (find_stage_type(loaded.name()) != nullptr)
    plugin->fail(fmt::format("the plug-in calls its type {}, which is built in; give it another name", name));
  for (const StageSpec& stage : earlier_stages) {
    if (stage.type == &loaded || stage.type->name() != loaded.name()) continue;
    plugin->fail(fmt::format("the plug-in calls its type {}, as does {} of stage {}; use one of them", name,
                             yaml_quoted(stage.type->plugin_file()), quote_for_message(stage.name)));
  }
  if (type != nullptr && !equals_ignoring_case(type->text(), loaded.name()))
    type->fail(
        fmt::format("found {}; expected {}, the type of the plug-in", quote_for_message(type->text()), name));
  return &loaded;
}

}  // namespace weir
