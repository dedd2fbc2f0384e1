#pragma once

#include "weir/control/command.h"
#include "weir/control/listener.h"
#include "weir/control/reloader.h"
#include "weir/control/reply.h"
#include "weir/control/status.h"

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
  void answer(const Request& request, const ClientCounts& clients, Listener& listener, Bytes& out);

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
  PortsReport read_ports() const { return hooks_.read_ports ? hooks_.read_ports() : PortsReport(); }

  Policy& policy_;
  const ServerHooks hooks_;
  const size_t most_request_bytes_;
  const Deadline started_ = std::chrono::steady_clock::now();
  Expiry expiry_;
  SetStore sets_;
  Reloader reloader_;
  std::vector<Change> changes_;
  bool reload_wanted_ = false;
};

}  // namespace weir::control
