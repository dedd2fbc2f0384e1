#pragma once

#include "weir/control/caller.h"
#include "weir/control/command.h"
#include "weir/control/reloader.h"
#include "weir/control/reply.h"
#include "weir/control/rule_scan.h"
#include "weir/control/saver.h"
#include "weir/control/status.h"
#include "weir/modules/sampling/listener.h"
#include "weir/telemetry/overview.h"

namespace weir::control {

// What the server does, as opposed to how it talks: answers requests and keeps the policy's timers. Server
// thread only.
class Service {
 public:
  Service(Policy& policy, Config config, const ControlSocket& socket, ServerHooks hooks,
          const ServerLimits& limits);

  // Whether the request commits, and so must wait while the policy is congested.
  static bool commits(const Request& request) noexcept;
  bool congested() { return policy_.congested(); }

  // Writes the reply, which may be a refusal. Throws std::bad_alloc, with nothing changed, if even that
  // fails.
  void answer(const Request& request, const ClientCounts& clients, const Caller& caller, Listener& listener,
              Bytes& out);

  // Starts the background work that the request needs, if any. Answer it once that is over.
  std::optional<Caller::Wait> begin_wait(const Request& request) noexcept;
  bool is_over(const Caller::Wait& wait) const noexcept;

  // Rolls back what is unconfirmed, and saves and logs what is left, before the daemon exits.
  void finish() noexcept;

  void request_reload() noexcept { reload_wanted_ = true; }

  // Does what is due: a roll-back, a reload, expiry and the policy's upkeep. Returns how soon to call it
  // again.
  std::chrono::milliseconds keep_house() noexcept;

  std::string summary();

 private:
  // False if it has listed changes that were refused.
  bool run_batch(const Request& request, Reply& reply);
  void run_command(const Command& command, const ClientCounts& clients, Reply& reply);
  void run_apply(const Command& command, Reply& reply);
  void run_explain(const Command& command, Reply& reply);
  // False if the command is none of those about saving and monitoring.
  bool run_watch_command(const Command& command, const ClientCounts& clients, const Caller& caller,
                         Reply& reply);
  void run_state(const Command& command, Reply& reply);
  void run_overview(const Command& command, const ClientCounts& clients, Reply& reply);
  void check_fitness(Deadline now);
  DaemonState daemon_state(const ClientCounts& clients);
  ServerHooks with_own_log(ServerHooks hooks);
  PortsReport read_ports() const { return hooks_.read_ports ? hooks_.read_ports() : PortsReport(); }

  Policy& policy_;
  EventLog log_;
  const ServerHooks hooks_;
  const size_t most_request_bytes_;
  const Deadline started_ = std::chrono::steady_clock::now();
  Expiry expiry_;
  SetStore sets_;
  Reloader reloader_;
  std::optional<Saver> saver_;
  RuleScan rule_totals_{policy_, RuleScan::By::Total, monitor::kMostExportedRules};
  RuleScan rule_rates_{policy_, RuleScan::By::Rate, monitor::kMostTopRules};
  std::vector<Change> changes_;
  Deadline check_fitness_at_;
  bool reload_wanted_ = false;
};

}  // namespace weir::control
