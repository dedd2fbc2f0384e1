// The control plane: serves the socket, and is the policy's one writer. It needs neither the EAL nor a port.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "weir/config/config.h"
#include "weir/control/control_socket.h"
#include "weir/control/supervisor.h"
#include "weir/packet/port_report.h"
#include "weir/pipeline/policy.h"

namespace weir {

namespace telemetry {
class OverviewMailbox;
}

namespace state {
class Directory;
}

// How the server reaches the rest of the daemon. Each is called on the server's thread, and may be left
// empty.
struct ServerHooks {
  // The state and counters of the ports and their buffers.
  std::function<PortsReport()> read_ports;
  // Makes a `host` ready, or throws. What it returns puts that in force in one step, and needs no more
  // memory.
  std::function<std::function<void()>(const HostSpec&)> prepare_host;
  // Puts `idle` and `on_exit` in force.
  std::function<void(const RunSpec&)> set_run;
  // Takes one line without its newline. If empty, lines go to stderr.
  std::function<void(std::string_view)> log;
  // For each worker, the seconds that it has spent on packets.
  std::function<std::vector<double>()> read_busy_seconds;
  // Where run-time changes are saved, and restored from. It outlives the server.
  const state::Directory* state = nullptr;
  // Hears of reloads, and has its watchdog fed for as long as the server and every worker make progress.
  Supervisor* supervisor = nullptr;

  // Where other threads ask for the counters. The server closes it when it stops.
  std::shared_ptr<telemetry::OverviewMailbox> monitors;
};

// What clients may cost the daemon.
struct ServerLimits {
  // Past this many, the one that has been idle longest is dropped.
  size_t clients = 256;
  // Of all the unfinished requests together, with what decoding them will take.
  size_t request_bytes = size_t{1} << 30;
  // An unfinished request that has been silent this long loses its memory to one that needs it.
  std::chrono::milliseconds stall{10'000};
  // Past this much unread, the client that has read nothing for longest is dropped.
  size_t reply_bytes = size_t{256} << 20;
  // Past this much that waits for the disk, saving pauses and the changes go on.
  size_t unsaved_bytes = size_t{256} << 20;
  // The journal is compacted once it is this much longer than three times its size when new.
  size_t journal_slack_bytes = size_t{32} << 20;
};

class Server {
 public:
  // Puts the stages and rules of `config` in force in `policy`, which was made with config.port_names().
  // Until run() returns, nothing else may call the policy but its workers. `config.host` is taken to be in
  // force.
  Server(ControlSocket socket, Policy& policy, Config config, ServerHooks hooks = {},
         ServerLimits limits = {});
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // Serves until stop(). Call it once every queue is bound: `weirctl status` is answered from then on.
  void run();

  // Any thread or signal handler may call these two, also before run().
  void stop() noexcept;
  void request_reload() noexcept;  // applies the rule file again, as SIGHUP does

  // The counters as text, for the daemon's exit. Not while run() is running.
  std::string summary();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace weir
