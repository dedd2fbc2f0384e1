#pragma once

#include "weir/control/daemon_part.h"
#include "weir/modules/flowspec/stage_routes.h"

namespace weir::flowspec {

// The command `flowspec`, by which receivers attach and report, and weirctl lists. Server thread only.
class FlowspecDaemon final : public control::DaemonPart {
 public:
  explicit FlowspecDaemon(control::DaemonContext& daemon) : policy_(daemon.policy) {}

  std::vector<control::CommandSpec> commands() override;
  std::optional<Deadline> keep_house(Deadline now) override;
  void add_status(Report& status) override;
  std::string status_text() override;
  std::vector<std::string> alarms() override;

 private:
  size_t require_stage(std::string_view name) const;
  void require_fit(size_t stage, const control::Command& command) const;
  void attach(const control::Call& call);
  void report(const control::Call& call);
  void list(const control::Call& call);

  struct Known {
    StageRoutes routes;
    size_t rules_when_tidied = SIZE_MAX;
  };

  const Policy& policy_;
  std::map<std::string, Known, std::less<>> stages_;
  Deadline tidy_at_;
};

}  // namespace weir::flowspec
