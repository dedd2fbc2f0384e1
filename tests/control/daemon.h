// The control server in this process, on a socket of its own, with a worker but no ports.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "tests/support/process.h"
#include "weir/client/client.h"
#include "weir/control/server.h"
#include "weir/control/state/directory.h"
#include "weir/pipeline/worker.h"
#include "weir/telemetry/overview.h"

namespace weir::test {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// A rule file with the ports wan and lan, and then `body`.
std::string with_ports(std::string_view body);

// The stage `edge` drops UDP port 53 (dns) and forwards port 80 (web) to lan; `inner` is empty.
std::string usual_rules();

struct DaemonOptions {
  ServerLimits limits;
  size_t max_retired_bytes = PolicyOptions().max_retired_bytes;
  PortsReport ports;
  std::function<void(Config&)> amend;  // for what no rule file can say
  std::string state;                   // a directory
  std::shared_ptr<telemetry::OverviewMailbox> monitors;
  const state::Directory* run_changes = nullptr;  // in place of `state`
};

class Daemon {
 public:
  explicit Daemon(const std::string& rules = usual_rules(), const DaemonOptions& options = {});
  ~Daemon();

  const ScratchDirectory& scratch() const { return scratch_; }
  std::string socket() const { return scratch_.path("control.sock"); }
  std::string rule_file() const { return scratch_.path("rules.yaml"); }
  Server& server() { return *server_; }
  Policy& policy() { return policy_; }  // only to make worker 1 on
  void stop();

  client::Client connect() const { return client::Client(socket(), 30s); }
  std::string ask(std::string_view command, const client::Client::Arguments& arguments = {}) const;
  std::string apply(const std::string& rules, client::Client::Arguments arguments = {}) const;
  // Adds or replaces a run-time rule.
  void put(std::string_view stage, std::string_view rule, std::chrono::milliseconds ttl = {}) const;
  Outcome weirctl(std::vector<std::string> arguments, std::string_view input = {}) const;

  // Each runs a packet through worker 0.
  Verdict send(Bytes frame);
  Verdict send_udp(uint16_t dst_port);

  // Rules go by "STAGE/NAME".
  std::vector<std::string> rule_names() const;  // in the order in which they win
  std::map<std::string, uint64_t> rule_packets() const;
  std::string status(std::string_view key) const;

  std::vector<std::string> log() const;      // without the changes
  std::vector<std::string> changes() const;  // the log's lines on those
  HostSpec host() const;
  std::atomic<bool> refuse_host = false;

 private:
  ScratchDirectory scratch_;
  std::optional<state::Directory> state_;
  Policy policy_;
  Worker worker_{policy_, 0};
  mutable std::mutex mutex_;
  std::vector<std::string> log_;
  std::vector<std::string> changes_;
  HostSpec host_;
  std::unique_ptr<Server> server_;
  std::thread thread_;
};

Verdict process_frame(Worker& worker, Bytes frame);
Verdict process_udp(Worker& worker, uint16_t dst_port);

// Adds a binary rule that drops one UDP port.
void add_drop(client::Batch& batch, std::string_view name, uint16_t dst_port,
              std::chrono::milliseconds ttl = {});

// Every kind of record, across both stages of the usual rules. It drops UDP port 9 and deletes `dns`.
client::Batch mixed_batch();

// Polls for up to ten seconds.
bool eventually(const std::function<bool()>& holds);

// The message of the E that `action` throws.
template <class E = Error>
std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const E& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

// A client that sends whatever it likes.
class RawClient {
 public:
  explicit RawClient(const std::string& socket);

  bool send(ByteView bytes) const;  // false if the daemon has hung up
  void finish_sending() const;
  bool has_input(std::chrono::milliseconds patience) const;
  Bytes read_to_end() const;

 private:
  UniqueFd socket_;
};

// The frame that ends a batch.
Bytes commit_frame();

}  // namespace weir::test
