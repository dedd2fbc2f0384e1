// The input is all that one client sends to a fresh daemon. A packet passes after each request.
#include <sys/socket.h>

#include "tests/fuzz/target.h"
#include "tests/support/frames.h"
#include "weir/client/client.h"
#include "weir/control/connection.h"
#include "weir/control/dispatcher.h"
#include "weir/pipeline/worker.h"

namespace weir::fuzz {
namespace {

using control::Connection;

constexpr std::string_view kServedRules = R"(ports: [{name: wan, iface: a}, {name: lan, iface: b}]
sets: {bad: {addresses: [192.0.2.0/28]}}
stages:
- {name: edge, rules: [{name: dns, match: {src_ip: {set: bad}, dst_port: 53}, actions: [{sample: 1}], verdict: drop}]}
- {name: raw, type: u32}
- {name: code, type: bpf}
)";

Bytes command_message(std::string_view name, const client::Client::Arguments& arguments = {}) {
  Bytes message;
  wire::MessageWriter writer(message, wire::Type::Command);
  writer.record(wire::Tag::Command, name);
  for (const auto& [key, value] : arguments)
    writer.record(wire::Tag::Argument, Bytes(1, static_cast<char>(key.size())).append(key), value);
  return message;
}

Bytes batch_message() {
  using namespace client;
  Match match;
  match.prefix(Field::SrcIp, "2001:db8::/32").equals(Field::IpProto, 17).range(Field::DstPort, 9, 99);
  Batch batch;
  batch.add("edge", {.name = "a", .match = match.bytes(), .ttl = std::chrono::hours(1)});
  batch.put("edge", {.name = "b", .verdict = client::Verdict::Tx, .actions = "[swap_mac, {push_vlan: 5}]"});
  batch.add("raw", TextRule{"{name: c, match: {at: 12, value: 7}, verdict: {goto: edge}}", "/"});
  batch.put("code", TextRule{"{name: d, filter: udp port 53, verdict: {forward: lan}}"});
  batch.remove("edge", "dns");
  return Bytes(batch.bytes()) + test::from_hex("5701010000000000");
}

Bytes dns_query() { return test::ethernet(test::ipv4(test::udp(1024, 53))); }

std::vector<Bytes> protocol_seeds() {
  const auto say = command_message;
  const std::pair<std::string_view, std::string_view> json = {"format", "json"};
  const auto change_set = [&](std::string_view op, std::string_view addresses) {
    return say("set", {{"op", op}, {"name", "bad"}, {"addresses", addresses}});
  };
  return {
      batch_message() + say("rules", {json}) + say("stats", {{"all", "1"}}) + say("status", {json}),
      say("apply", {{"file", "/r"}, {"text", kServedRules}, {"confirm_within_ms", "9000"}}) +
          say("rollback", {}),
      say("explain", {{"frame", dns_query()}, {"wire_length", "99"}, {"in_port", "lan"}, {"queue", "1"}}),
      change_set("add", "10.0.0.0/8\n::1") + change_set("del", "10.0.0.7") + change_set("reset", "::1"),
      say("set", {{"op", "load"}, {"name", "bad"}, {"source", "s"}, {"text", "10.1.0.0/16\n"}}) +
          say("sets", {{"addresses", "10.1.2.3"}}) + say("sets", {json, {"name", "bad"}}),
      say("map", {{"op", "get"}, {"stage", "edge"}, {"rule", "dns"}, {"map", "m"}, {"key", "1"}}),
      say("capture_start", {{"filter", "udp"}, {"one_in", "1"}, {"snap_length", "20"}}) +
          say("capture_stop", {}) + say("capture_read", {}),
      say("talkers_start", {{"stage", "edge"}, {"verdict", "drop"}}) + say("talkers_read", {{"rows", "5"}}),
  };
}

struct Answered {
  bool ok = false;
  std::string output;
};

Answered read_reply(ByteView reply) {
  Answered answered;
  wire::Tag last{};
  for (wire::Reader frames(reply); !frames.empty();) {
    for (wire::Reader records(frames.bytes(frames.number<wire::FrameHeader>().size)); !records.empty();) {
      const wire::Record record = records.record();
      last = record.tag;
      if (last == wire::Tag::Output) answered.output += record.body;
      if (last == wire::Tag::Done) answered.ok = record.body.at(0) == 0;
    }
  }
  if (last != wire::Tag::Done) throw Error("a reply has no end");
  return answered;
}

class FuzzedDaemon {
 public:
  FuzzedDaemon(const ControlSocket& socket, const std::filesystem::path& scratch)
      : dispatcher_(policy_, parse_config(kServedRules, scratch / "rules.yaml"), socket,
                    {.log = [](std::string_view) {}}, {}) {}

  // Returns the output of the last request.
  std::string serve(ByteView stream) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0) throw_errno("socketpair");
    Connection connection{UniqueFd(ends[0]), {}};
    const UniqueFd client(ends[1]);
    send(client.get(), stream.data(), stream.size(), 0);
    shutdown(client.get(), SHUT_WR);

    std::string output;
    while (receive(connection)) {
      if (connection.state() == Connection::State::Ready) output = answer(connection);
    }
    return output;
  }

 private:
  static bool receive(Connection& connection) {
    try {
      connection.receive({}, [](const Connection&, size_t) {});
    } catch (const InputError&) {
      connection.close();
    }
    return connection.state() != Connection::State::Closed;
  }

  std::string answer(Connection& connection) {
    const Version before = policy_.version();
    dispatcher_.answer(connection.request(), {}, connection.caller, connection.reply());
    Answered answered = read_reply(connection.reply());
    if (!answered.ok && policy_.version() != before) throw Error("a refused request changed the policy");
    connection.reply().clear();
    connection.send_reply({});

    Bytes frame = dns_query();
    burst_.size = 1;
    burst_.set_frame(0, reinterpret_cast<uint8_t*>(frame.data()), frame.size(), frame.size());
    worker_.process(burst_);
    dispatcher_.keep_house({});
    return std::move(answered.output);
  }

  Policy policy_{{.ports = {"wan", "lan"}}};
  control::Dispatcher dispatcher_;
  Worker worker_{policy_, 0};
  Burst burst_{};
};

}  // namespace

Target protocol_target(const std::filesystem::path& scratch) {
  const auto socket = std::make_shared<ControlSocket>(scratch / "socket");
  return {[=](ByteView input) {
            FuzzedDaemon daemon(*socket, scratch);
            daemon.serve(input);
            load_own_output(daemon.serve(command_message("rules")), scratch);
          },
          protocol_seeds()};
}

}  // namespace weir::fuzz
