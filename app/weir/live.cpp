#include "live.h"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <boost/program_options.hpp>
#include <csignal>
#include <deque>
#include <thread>

#include "console.h"
#include "monitors.h"
#include "saved_changes.h"
#include "waiting.h"
#include "weir/base/error.h"
#include "weir/base/heap.h"
#include "weir/base/text.h"
#include "weir/control/server.h"
#include "weir/modules/balancer/watch/live_monitor.h"
#include "weir/modules/conntrack/tracking.h"
#include "weir/modules/detect/detection.h"
#include "weir/modules/drops/history.h"
#include "weir/modules/route/kernel/watcher.h"
#include "weir/modules/sampling/sampler.h"
#include "weir/pipeline/worker.h"
#include "weir/pmd_afxdp/ports.h"
#include "weir/telemetry/load_meter.h"
#include "weir/xdp/flows/flow_table.h"
#include "weir/xdp/tier/tier.h"

namespace weir {
namespace {

constexpr const char* kLiveUsage =
    R"(usage: weir [EAL ARGUMENTS] -- --config FILE [--control SOCKET] [--state DIR]


Classifies the traffic of the ports in FILE until SIGINT or SIGTERM. SIGHUP reloads FILE. Unless `on_exit` says
otherwise, SIGINT (Ctrl-C) lifts the filter, and after any other end it stays in force.

  --config FILE      the rule file
  --control SOCKET   where weirctl connects (default {})
  --state DIR        save the changes made at run time here, so that they also outlast a reboot
  --wait             wait for interfaces that do not exist yet, as at boot
  --metrics [ADDRESS:]PORT
                     serve Prometheus metrics, on 127.0.0.1 unless an address is given
  --metrics-rules N  give series to this many of the busiest rules (default 100)

The EAL arguments are DPDK's. With `-l 0-2`, lcore 0 serves weirctl and lcores 1 and 2 poll the queues.
)";

struct LiveOptions {
  std::vector<std::string> eal;
  std::string config;
  std::string control = kDefaultControlSocket;
  std::optional<std::string> state;
  std::optional<std::string> metrics;
  size_t metrics_rules = telemetry::kUsualExportedRules;
  bool wait = false;
  bool help = false;
};

LiveOptions parse_live_options(const std::vector<std::string>& words) {
  namespace po = boost::program_options;
  LiveOptions options;
  auto own = std::find(words.begin(), words.end(), "--");
  if (own == words.end()) {
    own = words.begin();
  } else {
    options.eal.assign(words.begin(), own++);
  }
  const auto refuse = [](std::string_view cause) {
    return InputError(
        fmt::format("{}; expected: weir [EAL ARGUMENTS] -- --config FILE [--control SOCKET]", cause));
  };
  po::options_description known;
  known.add_options()("config", po::value(&options.config));
  known.add_options()("control", po::value(&options.control));
  known.add_options()("state", po::value<std::string>()->notifier([&](const std::string& directory) {
    if (directory.empty()) throw refuse("--state names no directory");
    options.state = directory;
  }));
  known.add_options()("metrics", po::value<std::string>()->notifier(
                                     [&](const std::string& where) { options.metrics = where; }));
  known.add_options()("metrics-rules", po::value(&options.metrics_rules)->notifier([](size_t count) {
    if (count > telemetry::kMostExportedRules)
      throw InputError(fmt::format("--metrics-rules is from 0 to {}", telemetry::kMostExportedRules));
  }));
  known.add_options()("wait", po::bool_switch(&options.wait));
  known.add_options()("help,h", po::bool_switch(&options.help));
  try {
    po::variables_map values;
    const po::positional_options_description none;
    const int style = po::command_line_style::unix_style & ~po::command_line_style::allow_guessing;
    po::store(po::command_line_parser({own, words.end()}).options(known).positional(none).style(style).run(),
              values);
    po::notify(values);
  } catch (const po::error& error) {
    throw refuse(error.what());
  }
  if (options.config.empty() && !options.help) throw refuse("no rule file is given");
  return options;
}

// Threads inherit the mask. A held signal waits for the SignalRelay, so none can cut a clean-up short.
sigset_t hold_signals(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return set;
}

// Passes the held signals on to the server for as long as it lives.
class SignalRelay {
 public:
  SignalRelay(sigset_t held, Server& server)
      : thread_([held, &server, this](const std::stop_token& token) {
          for (int signal = 0; sigwait(&held, &signal) == 0 && !token.stop_requested();) {
            if (signal == SIGINT) interrupted_ = true;
            if (signal != SIGHUP) told_to_stop_ = true;
            signal == SIGHUP ? server.request_reload() : server.stop();
          }
        }) {}
  ~SignalRelay() {
    thread_.request_stop();
    pthread_kill(thread_.native_handle(), SIGHUP);
  }

  bool was_interrupted() const { return interrupted_; }
  bool was_told_to_stop() const { return told_to_stop_; }

 private:
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> told_to_stop_ = false;
  std::jthread thread_;
};

void announce(const PortsReport& report, const std::string& socket) {
  for (const PortReport& port : report.ports) {
    app::print_note(fmt::format("weir: port {}: {} ({}), {} mode, {} {}", port.name, port.iface + port.device,
                                port.driver, port.mode, port.queues.size(),
                                port.queues.size() == 1 ? "queue" : "queues"));
  }
  app::print_note("weir: running; the control socket is " + socket);
}

// The plan that stays behind must be complete, since no worker will make up for what it lacks.
void leave_plan(tier::Tier& tier, const Warn& warn) {
  try {
    if (!tier.is_settled()) tier.catch_up();
  } catch (const std::exception& error) {
    warn(fmt::format("XDP lacks the last changes, and drops what they may touch: {}", error.what()));
  }
}

// Sockets and buffers last as long as the process, so for others weir executes itself anew.
class SelfRestart {
 public:
  SelfRestart(std::string rule_file, Server& server, Warn warn)
      : rule_file_(std::move(rule_file)), server_(server), warn_(std::move(warn)) {}

  // For one thread. A rule file that no longer loads would turn the restart into a stop.
  void request(const std::string& reason) {
    if (requested_) return;
    try {
      load_config(rule_file_);
    } catch (const Error& error) {
      if (std::exchange(refusal_, error.what()) != refusal_)
        warn_(fmt::format("{}, but weir cannot restart: {}", reason, refusal_));
      return;
    }
    app::print_note(fmt::format("weir: {}; restarting", reason));
    requested_ = true;
    server_.stop();
  }
  bool is_requested() const { return requested_; }

  [[noreturn]] static void execute(char** argv) {
    std::fflush(nullptr);
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    execvp(argv[0], argv);
    throw_errno("cannot restart");
  }

 private:
  const std::string rule_file_;
  Server& server_;
  const Warn warn_;
  std::string refusal_;
  std::atomic<bool> requested_ = false;
};

// Returns whether weir is to start again.
bool serve(const LiveOptions& options) {
  give_back_large_blocks();
  hold_signals({SIGHUP, SIGPIPE});
  Config config = load_config(options.config);
  app::print_notes(config.warnings);
  const Warn warn = [](const std::string& text) { app::print_note("weir: warning: " + text); };
  Supervisor supervisor;
  if (options.wait) {
    hold_signals({SIGINT, SIGTERM});
    if (!app::wait_for_ports(config, {options.config, options.control, options.state}, supervisor, warn))
      return false;
  }
  std::vector<CheckedPort> checked = check_ports(config.ports, warn);

  const sigset_t held = hold_signals({SIGHUP, SIGINT, SIGTERM});
  ControlSocket socket(options.control, config.control.group);
  app::SavedChanges saved(options.state, checked, warn);
  app::Monitors monitors(options.metrics, options.metrics_rules);
  Ports ports(std::move(checked), config.host, options.eal, std::filesystem::absolute(options.control), warn);
  ports.set_run(config.control.run);
  Policy policy({.ports = config.port_names(), .workers = ports.workers()});
  route::Watcher routes(policy.part<route::Routes>(), config.ports, warn);
  balance::LiveMonitor monitor(policy.part<balance::Balancer>(), routes,
                               [](const std::string& text) { app::print_note("weir: " + text); });
  policy.part<conntrack::Tracking>().track_host_with(ports.host_tracker());
  policy.part<drops::History>().keep_in(options.state ? *options.state + "/drops"
                                                      : options.control + ".drops");
  policy.part<detect::Detection>().baseline_file =
      options.state ? *options.state + "/baseline" : options.control + ".baseline";
  std::vector<telemetry::LoadMeter> meters(ports.workers());
  Server server(std::move(socket), policy, std::move(config),
                {.read_ports = [&] { return ports.report(); },
                 .prepare_host = [&](const HostSpec& host) { return ports.prepare_host(host); },
                 .set_run = [&](const RunSpec& run) { ports.set_run(run); },
                 .read_busy_seconds = [&] { return telemetry::busy_seconds(meters); },
                 .state = saved.directory(),
                 .supervisor = &supervisor,
                 .monitors = monitors.mailbox()});
  std::optional<tier::Tier> tier;
  if (KernelPlans* kernel = ports.kernel_plans())
    tier.emplace(policy, *kernel,
                 tier::TierOptions{.samples = &policy.part<Sampler>(), .leave_in_force = true});
  std::optional<flows::FlowTable> flow_table;
  if (tier) flow_table.emplace(policy, *ports.flow_maps(), *tier);
  std::deque<Worker> workers;
  for (unsigned i = 0; i < ports.workers(); ++i) workers.emplace_back(policy, i);

  // The program stands in for the workers until they run, so it gets its plan before it is attached.
  if (tier) tier->catch_up();
  SelfRestart restart(options.config, server, warn);
  bool again = false;
  ports.run(
      [&](unsigned index, WorkerQueues& queues) {
        Burst burst{};
        workers[index].run(meters[index].around(queues), burst);
      },
      [&] {
        const SignalRelay relay(held, server);
        app::forget_changes_on(ports.former_interfaces());
        monitors.start();
        announce(ports.report(), options.control);
        supervisor.ready("running");
        server.run();
        policy.part<SampleStream>().catch_up();  // so that the history has the last drops
        again = restart.is_requested() && !relay.was_told_to_stop();
        if (!again) supervisor.stopping();
        monitor.withdraw_and_linger();
        if (relay.was_interrupted()) ports.lift();
        again = again && !relay.was_told_to_stop();
        if (!ports.outlives() && !again) saved.filter_lifted();
        if (tier && ports.outlives()) leave_plan(*tier, warn);
      },
      [&](const std::string& reason) { restart.request(reason); });
  if (again) return true;

  app::print_data(server.summary());
  if (tier) app::print_note(ports.outlives() ? app::kFilterStays : app::kFilterIsLifted);
  if (const uint64_t leaked = ports.report().buffers.in_flight; leaked != 0) {
    warn(fmt::format("{} buffers did not come back to the pool", leaked));
  }
  return false;
}

}  // namespace

int run_live(int argc, char** argv) {
  const LiveOptions options = parse_live_options({argv + 1, argv + argc});
  if (options.help) {
    app::print_data(fmt::format(kLiveUsage, kDefaultControlSocket));
  } else if (serve(options)) {
    SelfRestart::execute(argv);
  }
  return 0;
}

}  // namespace weir
