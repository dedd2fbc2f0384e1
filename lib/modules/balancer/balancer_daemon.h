#pragma once

#include "weir/control/daemon_part.h"
#include "weir/modules/balancer/balancer.h"

namespace weir::balance {

// The balancer's share in the daemon. Server thread only.
class BalancerDaemon final : public control::DaemonPart {
 public:
  explicit BalancerDaemon(control::DaemonContext& daemon)
      : daemon_(daemon), balancer_(daemon.policy.part<Balancer>()) {}

  std::vector<control::CommandSpec> commands() override;
  std::optional<Deadline> keep_house(Deadline now) override;
  void add_status(Report& status) override;
  std::string status_text() override;
  void add_overview(Report& overview, control::OverviewUse use) override;
  std::vector<std::string> alarms() override;
  std::optional<std::string> print_in_force() override;
  std::unique_ptr<control::ReloadUndo> remember(const Config& next) override;
  control::ImageWalk save_all(control::StateSink& sink) override;
  void restore(const state::SavedChanges& in_force, const state::SavedChanges& aside,
               control::Restorer& restorer) override;

 private:
  const std::vector<ServiceSpec>& services() const {
    return daemon_.policy.layout().settings.get<BalancerSpec>().services;
  }

  std::string_view withdrawal_cause() const;  // empty unless it holds back its announcements

  control::DaemonContext& daemon_;
  Balancer& balancer_;
  Deadline check_ports_at_;
};

}  // namespace weir::balance
