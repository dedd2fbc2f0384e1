#include "tests/control/daemon.h"

#include <poll.h>
#include <sys/socket.h>

#include "tests/control/failing_new.h"
#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "weir/client/wire.h"
#include "weir/config/yaml.h"

namespace weir::test {
namespace {

std::string stage_and_name(const Node& rule) {
  return std::string(rule.find("stage")->text()).append("/").append(rule.find("name")->text());
}

}  // namespace

std::string with_ports(std::string_view body) {
  return "version: 1\nports: [{name: wan, iface: test0}, {name: lan, iface: test1}]\n" + std::string(body);
}

std::string usual_rules() {
  return with_ports(R"(stages:
  - name: edge
    type: flower
    rules:
      - {name: dns, match: {ip_proto: udp, dst_port: 53}, verdict: drop}
      - {name: web, match: {dst_port: 80}, verdict: {forward: lan}}
  - {name: inner, type: flower}
)");
}

Daemon::Daemon(const std::string& rules, const DaemonOptions& options)
    : policy_({.ports = {"wan", "lan"}, .workers = 2, .max_retired_bytes = options.max_retired_bytes}) {
  Config config = load_config(scratch_.write("rules.yaml", rules));
  if (options.amend) options.amend(config);
  host_ = config.host;
  ServerHooks hooks{.read_ports = [ports = options.ports] { return ports; },
                    .prepare_host = [this](const HostSpec& host) -> std::function<void()> {
                      if (refuse_host) throw Error("the XDP map is full");
                      return [this, host] {
                        const FailingNew::Exempt exempt;
                        const std::lock_guard lock(mutex_);
                        host_ = host;
                      };
                    },
                    .log =
                        [this](std::string_view line) {
                          const std::lock_guard lock(mutex_);
                          (line.starts_with("change: ") ? changes_ : log_).emplace_back(line);
                        }};
  hooks.monitors = options.monitors;
  hooks.read_busy_seconds = [] { return std::vector{0.0, 0.0}; };
  hooks.state = options.run_changes;
  if (!options.state.empty()) hooks.state = &state_.emplace(options.state);
  server_ =
      std::make_unique<Server>(ControlSocket(socket()), policy_, std::move(config), hooks, options.limits);
  thread_ = std::thread([this] {
    FailingNew::affect_this_thread();
    server_->run();
  });
}

Daemon::~Daemon() { stop(); }

void Daemon::stop() {
  server_->stop();
  if (thread_.joinable()) thread_.join();
}

std::string Daemon::ask(std::string_view command, const client::Client::Arguments& arguments) const {
  return connect().command(command, arguments).output;
}

std::string Daemon::apply(const std::string& rules, client::Client::Arguments arguments) const {
  const std::string file = scratch_.path("next.yaml");
  arguments.insert(arguments.end(), {{"file", file}, {"text", rules}});
  return ask("apply", arguments);
}

void Daemon::put(std::string_view stage, std::string_view rule, std::chrono::milliseconds ttl) const {
  client::Batch batch;
  batch.put(stage, client::TextRule{.text = rule, .ttl = ttl});
  const client::Result result = connect().commit(batch);
  if (!result.ok()) throw Error(result.errors.front().message);
}

Outcome Daemon::weirctl(std::vector<std::string> arguments, std::string_view input) const {
  arguments.insert(arguments.begin(), {build_path("bin/weirctl"), "--control", socket()});
  return run(arguments, input);
}

Verdict Daemon::send(Bytes frame) { return process_frame(worker_, std::move(frame)); }
Verdict Daemon::send_udp(uint16_t dst_port) { return process_udp(worker_, dst_port); }

std::vector<std::string> Daemon::rule_names() const {
  const YamlDocument listing(ask("rules", {{"format", "json"}}));
  std::vector<std::string> names;
  for (const Node& rule : listing.root().find("rules")->items()) names.push_back(stage_and_name(rule));
  return names;
}

std::map<std::string, uint64_t> Daemon::rule_packets() const {
  const YamlDocument stats(ask("stats", {{"format", "json"}}));
  std::map<std::string, uint64_t> packets;
  for (const Node& rule : stats.root().find("rules")->items()) {
    packets[stage_and_name(rule)] = std::stoull(std::string(rule.find("packets")->text()));
  }
  return packets;
}

std::string Daemon::status(std::string_view key) const {
  const YamlDocument status(ask("status", {{"format", "json"}}));
  const Node& value = *status.root().find(key);
  return value.kind() == Node::Kind::Empty ? "null" : std::string(value.text());
}

std::vector<std::string> Daemon::log() const {
  const std::lock_guard lock(mutex_);
  return log_;
}

std::vector<std::string> Daemon::changes() const {
  const std::lock_guard lock(mutex_);
  return changes_;
}

HostSpec Daemon::host() const {
  const std::lock_guard lock(mutex_);
  return host_;
}

Verdict process_udp(Worker& worker, uint16_t dst_port) {
  return process_frame(worker, ethernet(ipv4(udp(1024, dst_port))));
}

Verdict process_frame(Worker& worker, Bytes frame) {
  const auto burst = std::make_unique<Burst>();
  burst->size = 1;
  burst->set_frame(0, reinterpret_cast<uint8_t*>(frame.data()), frame.size(), frame.size());
  worker.process(*burst);
  return burst->verdict[0];
}

void add_drop(client::Batch& batch, std::string_view name, uint16_t dst_port, std::chrono::milliseconds ttl) {
  client::Match match;
  match.equals(Field::IpProto, 17).equals(Field::DstPort, dst_port);
  batch.add("edge", {.name = name, .match = match.bytes(), .ttl = ttl});
}

client::Batch mixed_batch() {
  client::Batch batch;
  add_drop(batch, "flood", 9);
  batch.remove("edge", "dns");
  batch.put("inner", {.name = "back", .verdict = client::Verdict::Tx, .actions = "swap_mac", .ttl = 1h});
  batch.replace("edge",
                client::TextRule{"{name: web, match: {dst_port: 8080}, verdict: {goto: inner}}", "/"});
  return batch;
}

bool eventually(const std::function<bool()>& holds) {
  const auto give_up = std::chrono::steady_clock::now() + 10s;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > give_up) return false;
    std::this_thread::sleep_for(2ms);
  }
  return true;
}

RawClient::RawClient(const std::string& socket) : socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_un address = wire::socket_address(socket);
  if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    throw_errno("connect");
}

bool RawClient::send(ByteView bytes) const {
  return ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) ==
         static_cast<ssize_t>(bytes.size());
}

void RawClient::finish_sending() const { shutdown(socket_.get(), SHUT_WR); }

bool RawClient::has_input(std::chrono::milliseconds patience) const {
  pollfd waiting{.fd = socket_.get(), .events = POLLIN};
  return poll(&waiting, 1, static_cast<int>(patience.count())) > 0;
}

Bytes RawClient::read_to_end() const {
  Bytes all;
  char piece[65536];
  while (has_input(30s)) {
    const ssize_t got = recv(socket_.get(), piece, sizeof piece, 0);
    if (got <= 0) return all;
    all.append(piece, got);
  }
  throw Error("the daemon neither answered nor hung up");
}

Bytes commit_frame() { return from_hex("5701010000000000"); }

}  // namespace weir::test
