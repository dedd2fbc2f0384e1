// The part of the service that saves, and that shows itself to monitors.
#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/control/service.h"
#include "weir/control/stats.h"
#include "weir/modules/sets/set_report.h"

namespace weir::control {
namespace {

constexpr std::chrono::seconds kLongestDeferral{30};
constexpr std::chrono::seconds kFitnessPeriod{1};
constexpr const char* kNoState = "weir runs without --state, so it saves nothing";

}  // namespace

std::optional<Caller::Wait> Service::begin_wait(const Request& request) noexcept {
  if (request.type != wire::Type::Command) return std::nullopt;
  const std::string_view name = Command::name_in(request);
  const Deadline give_up = std::chrono::steady_clock::now() + kLongestDeferral;
  if (name == "sync" && saver_) return Caller::Wait{Caller::Wait::For::Saving, saver_->hurry(), give_up};
  if (name == "overview") return Caller::Wait{Caller::Wait::For::RuleTotals, rule_totals_.request(), give_up};
  if (name == "top") return Caller::Wait{Caller::Wait::For::RuleRates, rule_rates_.request(), give_up};
  return std::nullopt;
}

bool Service::is_over(const Caller::Wait& wait) const noexcept {
  if (std::chrono::steady_clock::now() >= wait.give_up) return true;
  if (wait.what == Caller::Wait::For::Saving) return saver_->is_settled(wait.number);
  return (wait.what == Caller::Wait::For::RuleRates ? rule_rates_ : rule_totals_).has_finished(wait.number);
}

void Service::finish() noexcept {
  log_.act_for({});
  // `on_exit` would otherwise keep it in force, with nothing left to roll it back.
  if (reloader_.roll_back_at() && !congested()) reloader_.roll_back_unconfirmed("weir is stopping");
  if (saver_) saver_->finish();
  log_.sum_up(true);
}

// BGP goes through the kernel, so it outlasts a hung worker and comes back on a deleted interface's
// successor.
void Service::check_fitness(Deadline now) {
  if (now < check_fitness_at_ || policy_.layout().balancer.services.empty()) return;
  check_fitness_at_ = now + kFitnessPeriod;
  const PortsReport ports = read_ports();
  policy_.balancer().set_impaired(!ports.hung_lcores.empty() ||
                                  std::ranges::any_of(ports.ports, &PortReport::gone));
}

bool Service::run_watch_command(const Command& command, const ClientCounts& clients, const Caller& caller,
                                Reply& reply) {
  if (command.name() == "sync") {
    command.takes({});
    if (!saver_) throw InputError(kNoState);
    saver_->require_saved(caller.wait.value().number);
  } else if (command.name() == "state") {
    run_state(command, reply);
  } else if (command.name() == "overview" || command.name() == "top") {
    run_overview(command, clients, reply);
  } else {
    return false;
  }
  return true;
}

void Service::run_overview(const Command& command, const ClientCounts& clients, Reply& reply) {
  command.takes({"rules"});
  const bool rates = command.name() == "top";
  const uint64_t count =
      command.number("rules", rates ? monitor::kMostTopRules : monitor::kMostExportedRules);
  const DaemonState state = daemon_state(clients);
  const std::chrono::duration<double> clock = std::chrono::steady_clock::now() - started_;
  std::string workers;
  size_t id = 0;
  for (const double seconds : hooks_.read_busy_seconds ? hooks_.read_busy_seconds() : std::vector<double>())
    workers +=
        fmt::format(R"({}{{"id":{},"busy_seconds":{:.6f}}})", workers.empty() ? "" : ",", id++, seconds);
  const auto without_newline = [](const std::string& json) { return json.substr(0, json.size() - 1); };
  const std::string sets = report_sets(sets_.all(), true);
  // Counting flows would read every flow table, and top shows no backends.
  std::vector<balance::ServiceReport> services = policy_.balancer().report({}, false);
  for (balance::ServiceReport& service : services) {
    if (rates) service.backends.clear();
  }
  reply.output(fmt::format(
      R"({{"clock_seconds":{:.6f},"workers":[{}],"hung_workers":{},"stats":{},"status":{},"services":{},{},{})",
      clock.count(), workers, state.ports.hung_lcores.size(),
      without_newline(stats_json(policy_, state.ports, true)), without_newline(status_json(state)),
      balance::services_json(services), (rates ? rule_rates_ : rule_totals_).json(count), sets.substr(1)));
}

void Service::run_state(const Command& command, Reply& reply) {
  command.takes({"format", "op"});
  if (!saver_) throw InputError(kNoState);
  const std::string_view op = command.text("op");
  if (op == "forget") {
    reply.note(fmt::format("forgot {} kept aside", count_of(saver_->forget_aside(), "change")));
  } else if (op.empty()) {
    reply.output(command.wants_json() ? saver_->json(true) + "\n" : saver_->text(true));
  } else {
    throw InputError(fmt::format("state has no {}; expected forget, or nothing", quote_for_message(op)));
  }
}

}  // namespace weir::control
