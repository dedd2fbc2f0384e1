#include "saved_changes.h"

#include <algorithm>

#include "weir/netdev/run_files.h"
#include "weir/xdp/xdp_program.h"

namespace weir::app {

SavedChanges::SavedChanges(const std::optional<std::string>& state, std::span<const CheckedPort> ports,
                           const Warn& warn) {
  std::vector<std::string> interfaces;
  std::vector<std::string> taken_over;
  for (const CheckedPort& port : ports) {
    for (const CheckedLink& checked : port.links) {
      const Link& link = checked.nic.link;
      interfaces.push_back(link.name);
      if (const auto kept = attached_program(link.index); kept && kept->is_weir)
        taken_over.push_back(link.name);
    }
  }
  if (!state) {
    run_.emplace(changes_prefix(), interfaces, taken_over, warn);
    return;
  }
  chosen_.emplace(*state);
  // An earlier daemon's changes would be out of date at a later start without --state.
  state::RunChanges(changes_prefix(), interfaces, {}, [](const std::string& /*unused*/) {}).forget();
}

void forget_changes_on(std::span<const std::string> interfaces) {
  if (interfaces.empty()) return;
  state::forget_run_changes(
      changes_prefix(), [&](const std::string& name) { return std::ranges::count(interfaces, name) != 0; });
}

}  // namespace weir::app
