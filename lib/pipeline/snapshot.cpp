#include "weir/pipeline/snapshot.h"

#include <fmt/core.h>

#include "weir/base/text.h"

namespace weir {
namespace {

Routing::Scope scope_of(const StageSpec& stage, std::span<const std::string> ports) {
  Routing::Scope scope{.all_queues = stage.queues.empty()};
  if (stage.ports.empty()) scope.ports.set();
  for (const std::string& port : stage.ports) scope.ports.set(require_port(ports, port));
  for (const uint16_t queue : stage.queues) {
    if (queue >= kMaxQueues)
      throw InputError(fmt::format("queues are numbered from 0 to {}", kMaxQueues - 1));
    scope.queues.set(queue);
  }
  return scope;
}

}  // namespace

Routing::Routing(Layout from, std::span<const StageKey> keys, const ActionContext& context)
    : layout(std::move(from)),
      unmatched(layout.unmatched, context, 0),
      malformed(layout.malformed, context, 0) {
  if (!unmatched.is_final || !malformed.is_final || !layout.unmatched.listed_actions().empty() ||
      !layout.malformed.actions.empty()) {
    throw InputError("`default` and `malformed` take drop, pass, tx or forward, and no actions");
  }
  if (!malformed.is_plain) throw InputError("`malformed` can forward to only one port");
  for (size_t position = 0; position < layout.stages.size(); ++position) {
    const StageSpec& stage = layout.stages[position];
    require_valid_name("stage", stage.name);
    if (!position_of_name.emplace(stage.name, position).second) {
      throw InputError("two stages are named " + quote_for_message(stage.name));
    }
    scopes.push_back(scope_of(stage, context.ports));
    if (keys[position] >= position_of_key.size()) position_of_key.resize(keys[position] + 1);
    position_of_key[keys[position]] = static_cast<uint16_t>(position);
  }
}

std::optional<size_t> Routing::find_stage(std::string_view name) const {
  const auto found = position_of_name.find(name);
  return found != position_of_name.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace weir
