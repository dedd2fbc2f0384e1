#pragma once

#include "weir/control/daemon_part.h"
#include "weir/modules/sets/refresher.h"
#include "weir/modules/sets/saved_sets.h"
#include "weir/modules/sets/set_store.h"

namespace weir::control {

// The sets' share in the daemon. Server thread only.
class SetsDaemon final : public DaemonPart {
 public:
  explicit SetsDaemon(DaemonContext& daemon);

  std::vector<CommandSpec> commands() override;
  std::optional<Deadline> keep_house(Deadline now) override;
  void add_status(Report& status) override;
  std::string status_text() override;
  std::vector<std::string> alarms() override;
  void add_overview(Report& overview, OverviewUse use) override;
  std::optional<std::string> print_in_force() override;
  std::unique_ptr<ReloadStep> plan_reload(const Config& next, bool drop_orphans) override;
  std::unique_ptr<ReloadUndo> remember(const Config& next) override;
  ImageWalk save_all(StateSink& sink) override;
  void restore(const state::SavedChanges& in_force, const state::SavedChanges& aside,
               Restorer& restorer) override;

 private:
  std::optional<Deadline> expire_edits(Deadline now);
  void restore_set(std::string_view name, const state::SavedSet& saved, Restorer& restorer);

  DaemonContext& daemon_;
  SetStore store_;
  Refresher refresher_;
};

}  // namespace weir::control
