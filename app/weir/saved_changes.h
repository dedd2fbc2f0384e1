#pragma once

#include "weir/control/state/run_changes.h"
#include "weir/pmd_afxdp/preflight.h"

namespace weir::app {

// Where the daemon saves its run-time changes: the directory of --state, or else the run directory.
class SavedChanges {
 public:
  // Make it before any interface is changed. Only a `state` that cannot be used throws.
  SavedChanges(const std::optional<std::string>& state, std::span<const CheckedPort> ports, const Warn& warn);

  const state::Directory* directory() const {
    return chosen_ ? &*chosen_ : run_ ? run_->directory() : nullptr;
  }  // may be null

  // Call it after the server has stopped, if the exit lifts the filter. What --state has saved stays.
  void filter_lifted() noexcept {
    if (run_) run_->forget();
  }

 private:
  std::optional<state::Directory> chosen_;
  std::optional<state::RunChanges> run_;
};

// For interfaces whose filter has been lifted.
void forget_changes_on(std::span<const std::string> interfaces);

}  // namespace weir::app
