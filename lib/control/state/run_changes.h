// Without --state, the journal lies in a folder of the run directory for as long as a filter is in force. The
// folder has an empty file for each of its interfaces, so a start finds it by any of them: also after `ports`
// was edited, or an interface was made anew.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "weir/control/state/directory.h"

namespace weir::state {

// One daemon's folder. Belongs to one thread.
class RunChanges {
 public:
  // The paths of the network namespace's folders begin with `prefix`. The caller has claimed the
  // `interfaces`, of which those in `taken_over` have a kept filter. It goes on with the changes of the first
  // of those that has any, and forgets the others'. Trouble is only passed to `warn`.
  RunChanges(const std::filesystem::path& prefix, std::span<const std::string> interfaces,
             std::span<const std::string> taken_over, const std::function<void(const std::string&)>& warn);
  ~RunChanges();  // leaves the folder only if it has a journal
  RunChanges(const RunChanges&) = delete;
  RunChanges& operator=(const RunChanges&) = delete;

  // Null if there is no interface, or no folder could be made.
  const Directory* directory() const { return directory_ ? &*directory_ : nullptr; }

  // For when the filter is lifted, after the server has stopped.
  void forget() noexcept;

 private:
  std::optional<Directory> directory_;
};

using IsLifted = std::function<bool(const std::string& interface)>;

// Takes the interfaces whose filter is lifted out of the folders that no daemon uses, and removes each folder
// that has none left. Returns how many journals went.
size_t forget_run_changes(const std::filesystem::path& prefix, const IsLifted& is_lifted);

}  // namespace weir::state
