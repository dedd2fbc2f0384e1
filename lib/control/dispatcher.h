#pragma once

#include "weir/control/reloader.h"
#include "weir/control/rule_scan.h"
#include "weir/control/saver.h"
#include "weir/control/status.h"
#include "weir/telemetry/overview.h"

namespace weir::control {

// What the server does, as opposed to how it talks: answers requests and keeps the policy's timers. Server
// thread only.
class Dispatcher {
 public:
  Dispatcher(Policy& policy, Config config, const ControlSocket& socket, ServerHooks hooks,
             const ServerLimits& limits);

  // Whether the request commits, and so must wait while the policy is congested.
  bool commits(const Request& request) const noexcept;
  bool congested() { return policy_.congested(); }

  // Writes the reply, which may be a refusal. Throws std::bad_alloc, with nothing changed, if even that
  // fails.
  void answer(const Request& request, const ClientCounts& clients, Caller& caller, Bytes& out);

  // Starts the background work that the request needs, if any. Answer it once that is over.
  std::optional<Caller::Wait> begin_wait(const Request& request) noexcept;
  bool is_over(const Caller::Wait& wait) const noexcept;

  // Rolls back what is unconfirmed, and saves and logs what is left, before the daemon exits.
  void finish() noexcept;

  void request_reload() noexcept { reload_wanted_ = true; }

  // Does what is due: a roll-back, a reload, expiry, the upkeep of the policy and the modules, and an
  // overview for monitors. Returns how soon to call it again.
  std::chrono::milliseconds keep_house(const ClientCounts& clients) noexcept;

  std::string summary();

 private:
  // False if it has listed changes that were refused.
  bool run_batch(const Request& request, Reply& reply);
  void run_command(const Call& call);
  void serve_monitors(const ClientCounts& clients);

  // In daemon_commands.cpp.
  std::vector<CommandSpec> own_commands();
  void show_status(const Call& call);
  void show_stats(const Call& call);
  void show_rules(const Call& call);
  void apply(const Call& call);
  void explain_packet(const Call& call);
  void sync(const Call& call);
  void show_state(const Call& call);
  void forget_state(const Call& call);
  void show_overview(const Call& call);
  void show_metrics(const Call& call);
  void show_top(const Call& call);
  Saver& require_saver();
  Report overview(const ClientCounts& clients, size_t rules, OverviewUse use);

  DaemonState daemon_state(const ClientCounts& clients);
  ServerHooks with_own_log(ServerHooks hooks);
  PortsReport read_ports() const { return hooks_.read_ports ? hooks_.read_ports() : PortsReport(); }

  Policy& policy_;
  EventLog log_;
  const ServerHooks hooks_;
  const size_t most_request_bytes_;
  const Deadline started_ = std::chrono::steady_clock::now();
  Expiry expiry_;
  DaemonContext context_;
  const DaemonParts parts_;
  Reloader reloader_;
  std::optional<Saver> saver_;
  RuleScan rule_totals_{policy_, RuleScan::By::Total, telemetry::kMostExportedRules};
  RuleScan rule_rates_{policy_, RuleScan::By::Rate, telemetry::kMostTopRules};
  std::vector<Change> changes_;
  CommandTable commands_;
  std::optional<uint64_t> monitors_scan_;  // the scan that the mailbox waits for
  bool reload_wanted_ = false;
};

}  // namespace weir::control
