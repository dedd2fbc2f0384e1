#include "weir/modules/balancer/balancer_daemon.h"
#include <fmt/core.h>
#include <algorithm>
#include "weir/modules/balancer/saved_services.h"
#include "weir/modules/balancer/service_command.h"
#include "weir/modules/balancer/service_text.h"

namespace weir::balance {
namespace {

// For as long as it lives, a commit brings back these changes to backends.
class ReturningBackends final : public control::ReloadStep {
 public:
  ReturningBackends(Balancer& balancer, const EditsByService& edits) : balancer_(balancer) {
    balancer_.set_returning(&edits);
  }
  ~ReturningBackends() override { balancer_.set_returning(nullptr); }
  ReturningBackends(const ReturningBackends&) = delete;
  ReturningBackends& operator=(const ReturningBackends&) = delete;

 private:
  Balancer& balancer_;
};

class OverruledBackends final : public control::ReloadUndo {
 public:
  OverruledBackends(Balancer& balancer, const BalancerSpec& next)
      : balancer_(balancer), edits_(balancer.edits_overruled_by(next)) {}

  std::unique_ptr<control::ReloadStep> plan_roll_back() const override {
    return std::make_unique<ReturningBackends>(balancer_, edits_);
  }

  void save(control::StateSink& sink) const override {
    for (const auto& [name, edits] : edits_) sink.add(service_entry(name, edits, true));
  }

 private:
  Balancer& balancer_;
  const EditsByService edits_;
};

}  // namespace

std::vector<control::CommandSpec> BalancerDaemon::commands() { return control::service_commands(daemon_); }

// BGP goes through the kernel, so it would go on drawing traffic to a hung worker or a deleted interface.
std::optional<Deadline> BalancerDaemon::keep_house(Deadline now) {
  if (services().empty()) return std::nullopt;
  if (now >= check_ports_at_) {
    check_ports_at_ = now + std::chrono::seconds(1);
    const PortsReport ports = daemon_.read_ports();
    balancer_.set_impaired(!ports.hung_lcores.empty() || std::ranges::any_of(ports.ports, &PortReport::gone));
  }
  return check_ports_at_;
}

std::string_view BalancerDaemon::withdrawal_cause() const {
  if (services().empty()) return {};
  if (balancer_.is_impaired())
    return "no service is announced while a worker is hung or an interface is gone";
  return balancer_.is_withdrawn() ? "no service is announced until `weirctl service announce`" : "";
}

void BalancerDaemon::add_status(Report& status) {
  status.add("withdrawn", null_if_empty(withdrawal_cause()));
}

std::string BalancerDaemon::status_text() {
  return withdrawal_cause().empty() ? "" : fmt::format("WITHDRAWN:   {}\n", withdrawal_cause());
}

// Counting flows would read every flow table, and top shows no backends.
void BalancerDaemon::add_overview(Report& overview, control::OverviewUse use) {
  std::vector<ServiceReport> reports = balancer_.report({}, false);
  for (ServiceReport& service : reports) {
    if (use == control::OverviewUse::Top) service.backends.clear();
  }
  add_services(overview, reports, use == control::OverviewUse::Metrics);
}

std::vector<std::string> BalancerDaemon::alarms() {
  std::vector<std::string> lines;
  if (!withdrawal_cause().empty()) lines.push_back(fmt::format("WITHDRAWN: {}", withdrawal_cause()));
  const std::vector<std::string_view> unready = balancer_.unready_services();
  if (unready.empty()) return lines;
  lines.push_back(fmt::format("NOT READY: the service {}{}; see `weirctl service`", unready.front(),
                              unready.size() == 1 ? "" : fmt::format(" and {} more", unready.size() - 1)));
  return lines;
}

std::optional<std::string> BalancerDaemon::print_in_force() { return print_balancer(balancer_.in_force()); }

std::unique_ptr<control::ReloadUndo> BalancerDaemon::remember(const Config& next) {
  return std::make_unique<OverruledBackends>(balancer_, next.layout.settings.get<BalancerSpec>());
}

control::ImageWalk BalancerDaemon::save_all(control::StateSink& sink) {
  for (const ServiceSpec& service : services()) {
    const BackendEdits edits = balancer_.edits(service.name);
    if (!edits.declared.empty() || !edits.in_force.empty()) sink.add(service_entry(service.name, edits));
  }
  return {};
}

// What an unconfirmed apply overruled goes first, so that changes made since then win.
void BalancerDaemon::restore(const state::SavedChanges& in_force, const state::SavedChanges& aside,
                             control::Restorer& restorer) {
  aside.part<SavedServices>().restore(balancer_, restorer);
  in_force.part<SavedServices>().restore(balancer_, restorer);
}

}  // namespace weir::balance
