#include "waiting.h"

#include <csignal>

#include "console.h"
#include "weir/base/text.h"
#include "weir/control/server.h"
#include "weir/control/state/directory.h"
#include "weir/modules/conntrack/tracking.h"
#include "weir/netdev/late_links.h"
#include "weir/pmd_afxdp/stand_ins.h"
#include "weir/xdp/tier/tier.h"

namespace weir::app {
namespace {

// The policy, with the saved changes, as XDP's plan. Its server never runs, and so is not where weirctl would
// wait for an answer.
class HeldPolicy {
 public:
  HeldPolicy(Config config, const WaitOptions& options, const Warn& warn)
      : stand_ins_(config.ports, config.host, config.control.run.on_exit,
                   std::filesystem::absolute(options.control), warn),
        policy_({.ports = config.port_names()}) {
    if (options.state) saved_.emplace(*options.state);
    policy_.part<conntrack::Tracking>().track_host_with(&stand_ins_.host_tracker());
    server_.emplace(
        ControlSocket(options.control + "~"), policy_, std::move(config),
        ServerHooks{.prepare_host = [this](const HostSpec& host) { return stand_ins_.prepare_host(host); },
                    .log = [](std::string_view /*line*/) {},
                    .state = saved_ ? &*saved_ : nullptr});
    tier_.emplace(policy_, stand_ins_.kernel_plans(), tier::TierOptions{.leave_in_force = true});
    tier_->catch_up();
  }

  StandIns& stand_ins() { return stand_ins_; }

 private:
  StandIns stand_ins_;
  std::optional<state::Directory> saved_;
  Policy policy_;
  std::optional<Server> server_;
  std::optional<tier::Tier> tier_;
};

// 0 for none.
int take_stop_signal() {
  sigset_t stops;
  sigemptyset(&stops);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&stops, signal);
  const timespec at_once{};
  return std::max(sigtimedwait(&stops, nullptr, &at_once), 0);
}

}  // namespace

bool wait_for_ports(const Config& config, const WaitOptions& options, Supervisor& supervisor,
                    const Warn& warn) {
  const OnExit on_exit = config.control.run.on_exit;
  std::optional<HeldPolicy> held;
  std::string last;
  int signal = 0;
  wait_for_interfaces(config.ports, [&](const Wait& wait) {
    if (!held && wait.exposed && on_exit != OnExit::Open)
      held.emplace(load_config(options.config), options, warn);
    if (held) held->stand_ins().filter_new();
    const std::string status = "waiting for the interface " + quote_for_message(wait.missing);
    if (std::exchange(last, wait.missing) != wait.missing && !last.empty()) print_note("weir: " + status);
    if (wait.holds_network) supervisor.ready(status);
    supervisor.feed([] { return std::string(); });
    signal = take_stop_signal();
    return signal == 0;
  });
  if (signal == 0 || !held) return signal == 0;
  const bool lifts = signal == SIGINT && on_exit == OnExit::Hold;
  if (lifts) held->stand_ins().lift();
  print_note(lifts ? kFilterIsLifted : kFilterStays);
  return false;
}

}  // namespace weir::app
