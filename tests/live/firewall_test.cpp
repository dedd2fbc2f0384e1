// weir as the firewall of the middle host: what gets in while it runs, and while it does not.
#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <random>
#include <set>
#include <thread>

#include "tests/live/rig/lab.h"
#include "tests/support/paths.h"
#include "weir/base/bytes.h"

namespace weir::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

const std::string kFirewallPort =
    "version: 1\nports: [{name: wan, iface: wan}]\nhost: [arp, nd, {src_port: 22}]\n";
const std::string kStateful = kFirewallPort + R"(default: drop
conntrack: {tcp_pickup: false, host_size: 64}
stages:
  - name: input
    rules:
      - {name: known, match: {ct_state: [established, related]}, verdict: pass}
      - {name: invalid, match: {ct_state: invalid}, verdict: drop}
      - {name: web, match: {ip_proto: tcp, dst_port: 80-89}, verdict: pass}
)";

class Firewall : public Lab {
 protected:
  void SetUp() override {
    Lab::SetUp();
    if (!IsSkipped()) wire.emplace(left->space, "eth0");
  }

  void inject(const Layer& transport, const std::string& source = "192.0.2.1") const {
    wire->send(ethernet(ipv4(transport, {.src = source, .dst = middle->address}),
                        {.dst = middle->mac, .src = left->mac}));
  }

  // Sends a datagram from each port, and says which reach the middle host's socket. What needs a worker may
  // come long after what XDP passes, so it must be `awaited`.
  std::set<int> arrivals(const std::vector<uint16_t>& ports, std::set<int> awaited = {}) const {
    awaited.insert(22);
    for (const uint16_t port : ports) inject(udp(port, kSinkPort, std::to_string(port)));
    inject(udp(22, kSinkPort, "22"));
    std::set<int> came;
    char text[16];
    while (is_readable(middle->sink.get(), std::ranges::includes(came, awaited) ? 100ms : kLongWait))
      came.insert(std::stoi(std::string(text, recv(middle->sink.get(), text, sizeof text, 0))));
    EXPECT_EQ(came.erase(22), 1);
    return came;
  }

  // Until the kernel has closed its sockets, a dead weir still takes packets.
  Outcome stop(int signal) {
    Outcome outcome = daemon->stop(signal);
    EXPECT_TRUE(eventually([&] { return settings().find("weirpass") == std::string::npos; }));
    return outcome;
  }

  Outcome cleanup() { return Process(middle->space, {build_path("bin/weir"), "cleanup"}).wait(); }
  std::string filters() { return middle->space.run("tc filter show dev wan egress"); }
  uint64_t count_of(const std::string& rule) {
    const Json stats = daemon->stats();
    return stats.number(stats.rule(rule) + "/packets");
  }

  void give_ipv6() {
    for (const auto& [host, iface, last] :
         {std::tuple(left.get(), "eth0", 1), std::tuple(middle.get(), "wan", 2)}) {
      host->space.set_sysctl(fmt::format("net/ipv6/conf/{}/disable_ipv6", iface), "0");
      host->space.run(fmt::format("ip address add 2001:db8::{}/64 dev {} nodad", last, iface));
    }
  }

  static sockaddr_in6 place(const std::string& address, uint16_t port) {
    sockaddr_in6 place{.sin6_family = AF_INET6, .sin6_port = htons(port)};
    inet_pton(AF_INET6, address.c_str(), &place.sin6_addr);
    return place;
  }

  // Asks from an unconnected socket. The answer is long enough to come in fragments.
  void expect_udp_answer(const Host& from, const std::string& server_address) {
    const UniqueFd server = left->space.socket(AF_INET6, SOCK_DGRAM);
    const UniqueFd client = from.space.socket(AF_INET6, SOCK_DGRAM);
    sockaddr_in6 address = place("::", 53);
    socklen_t size = sizeof address;
    ASSERT_EQ(bind(server.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    address = place(server_address, 53);
    ASSERT_EQ(sendto(client.get(), "?", 1, 0, reinterpret_cast<sockaddr*>(&address), size), 1);
    Bytes answer(4000, 'x');
    ASSERT_TRUE(is_readable(server.get(), kLongWait));
    recvfrom(server.get(), answer.data(), 1, 0, reinterpret_cast<sockaddr*>(&address), &size);
    for (const ssize_t length : {100, 4000}) {
      sendto(server.get(), answer.data(), length, 0, reinterpret_cast<sockaddr*>(&address), size);
      ASSERT_TRUE(is_readable(client.get(), kLongWait)) << server_address << ", " << length;
      EXPECT_EQ(recv(client.get(), answer.data(), answer.size(), 0), length);
    }
  }

  void expect_refusal_to_come_back(const std::string& server_address) {
    const UniqueFd client = middle->space.socket(AF_INET6, SOCK_DGRAM);
    const sockaddr_in6 address = place(server_address, 54);
    ASSERT_EQ(connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    send(client.get(), "?", 1, 0);
    char byte = 0;
    EXPECT_TRUE(
        eventually([&] { return recv(client.get(), &byte, 1, MSG_DONTWAIT) < 0 && errno == ECONNREFUSED; }));
  }

  std::optional<Wire> wire;
};

TEST_F(Firewall, HoldsThroughEveryEndButCtrlCAndCleanup) {
  const std::string at_first = settings();
  const std::string rules = kFirewallPort + R"(default: drop
stages:
  - {name: limits, rules: [{name: rate, match: {ip_proto: udp}, actions: [{police: {pps: 1M}}], verdict: next}]}
  - {name: input, rules: [{name: open, match: {src_port: 1}, verdict: pass},
                          {name: odd, match: {src_port: 2}, actions: [dec_ttl], verdict: pass}]}
)";
  const std::string said = start(rules).weirctl({"rules"}).out;
  EXPECT_THAT(said, HasSubstr("not in XDP: its verdict or an action needs a worker"));
  EXPECT_THAT(run({build_path("bin/weir"), "check", daemon->write_rules(rules)}).err,
              AllOf(HasSubstr("only a worker can judge rule 'odd'"), HasSubstr("is dropped"),
                    Not(HasSubstr("'rate'"))));
  EXPECT_THAT(arrivals({1, 2, 3}, {1, 2}), ElementsAre(1, 2));

  daemon->process().signal(SIGSTOP);
  EXPECT_TRUE(eventually([&] { return arrivals({1, 3}) == std::set{1}; })) << "after a hang";
  stop(SIGKILL);
  EXPECT_THAT(arrivals({1, 2, 3}), ElementsAre(1));
  start(rules);
  EXPECT_THAT(stop(SIGTERM).err, HasSubstr("the filter stays in force"));
  EXPECT_THAT(arrivals({1, 2, 3}), ElementsAre(1));
  EXPECT_THAT(cleanup().out, HasSubstr("the filter is lifted"));
  EXPECT_THAT(arrivals({1, 2, 3}), ElementsAre(1, 2, 3));

  start(rules);
  stop(SIGKILL);
  start(rules);
  EXPECT_THAT(stop(SIGINT).err, HasSubstr("the filter is lifted"));
  EXPECT_THAT(arrivals({1, 2, 3}), ElementsAre(1, 2, 3));
  EXPECT_EQ(settings(), at_first);
}

TEST_F(Firewall, WhatOnlyAWorkerCanJudgeTakesADefaultOfPass) {
  start(kFirewallPort + R"(stages:
  - {name: edge, rules: [{name: ban, match: {src_port: 1}, verdict: drop}]}
  - {name: filter, type: bpf, rules: [{name: late, filter: "src port 2", verdict: drop}]})");
  stop(SIGKILL);
  EXPECT_THAT(arrivals({1, 2, 3}), ElementsAre(2, 3));
}

TEST_F(Firewall, APacketWhoseStateOnlyAWorkerKnowsStillMeetsTheRules) {
  start(kFirewallPort + R"(stages:
  - {name: edge, rules: [{match: {ct_state: established}, verdict: pass}, {match: {ip_proto: icmp}, verdict: drop}]})");
  stop(SIGKILL);
  const Wire inside(middle->space, "wan");
  inject(icmp(3));  // it quotes nothing
  inject(udp(9, kSinkPort, "last"));
  EXPECT_THAT(inside.receive().value(), testing::EndsWith("last"));
}

TEST_F(Firewall, AKillAmidChangesLetsNothingInThatBothPoliciesForbid) {
  // Both let in port 1, and neither lets in 4. Only the order of stages and rules keeps it out.
  const std::string files[] = {kFirewallPort + R"(default: drop
stages: [{name: a, rules: [{name: no, match: {src_port: 3-4}, verdict: drop}, {name: yes, match: {ip_proto: udp}, verdict: pass}]}])",
                               kFirewallPort + R"(default: pass
stages: [{name: b, rules: [{name: no, match: {src_port: [2, 4]}, verdict: drop}]}, {name: a}])"};
  std::mt19937 random(1);
  const ScratchDirectory scratch;
  for (int round = 0; round < 5 && !HasFailure(); ++round) {
    start(files[round % 2]);
    const std::jthread changer([&, socket = daemon->runtime_path("control")] {
      try {
        client::Client client(socket, kLongWait);
        for (unsigned turn = 0; turn < 100'000; ++turn)
          client.command("apply", {{"file", scratch.path("next.yaml")}, {"text", files[turn % 2]}});
      } catch (const Error&) {
        return;  // the kill
      }
    });
    const auto end = std::chrono::steady_clock::now() + 1ms * (100 + random() % 200);
    while (std::chrono::steady_clock::now() < end || daemon->status().number("/policy_version") < 6) {
      inject(udp(4, kSinkPort, "4"));
      std::this_thread::sleep_for(1ms);
    }
    stop(SIGKILL);
    EXPECT_THAT(arrivals({1, 2, 3, 4}), testing::AnyOf(ElementsAre(1, 2), ElementsAre(1, 3)));
  }
}

TEST_F(Firewall, ARuleThatWasJustAddedOutlastsAKill) {
  for (const char* match : {"{src_port: 2}", "{ip_proto: udp, src_port: 2-60000}", "{}"}) {
    start(kFirewallPort +
          "stages: [{name: edge, rules: [{name: ok, priority: 1, match: {src_port: 1}, verdict: pass}]}]");
    ASSERT_EQ(daemon->weirctl({"add", "edge", fmt::format("{{match: {}, verdict: drop}}", match)}).status, 0);
    stop(SIGKILL);
    EXPECT_THAT(arrivals({1, 2}), ElementsAre(1)) << match;
    cleanup();
  }
}

TEST_F(Firewall, AnswersToTheHostAndToWhatIsBehindItGetIn) {
  give_ipv6();
  middle->space.set_sysctl("net/ipv4/ip_forward", "1");
  middle->space.run("ip address add 198.51.100.1/24 dev lan");
  right->space.run("ip address flush dev eth0");
  right->address = "198.51.100.2";
  right->space.run("ip address add 198.51.100.2/24 dev eth0");
  right->space.run("ip route add 192.0.2.0/24 via 198.51.100.1");
  left->space.run("ip route add 198.51.100.0/24 via 192.0.2.254");
  start(kStateful);
  for (const Host* host : {middle.get(), right.get()}) {
    const Connection connection = connect_hosts(*host, *left, host == right.get() ? 7001 : 7000);
    expect_to_carry(connection, 200'000);
    expect_udp_answer(*host, "::ffff:192.0.2.1");
    EXPECT_TRUE(ping(*host, left->address));
  }
  expect_udp_answer(*middle, "2001:db8::1");
  EXPECT_TRUE(ping(*middle, "2001:db8::1"));
  for (const char* address : {"::ffff:192.0.2.1", "2001:db8::1"}) expect_refusal_to_come_back(address);
  EXPECT_THAT(arrivals({53, 7000}), testing::IsEmpty());
  EXPECT_THAT(daemon->weirctl({"conntrack", "list", "--port", "53"}).out, HasSubstr("192.0.2.1:53"));

  const uint64_t to_workers = daemon->stats().number("/ports/0/rx/packets");
  expect_transfer(*left, *middle, 80, 1'000'000);
  EXPECT_EQ(daemon->stats().number("/ports/0/rx/packets"), to_workers);
  EXPECT_EQ(count_of("invalid"), 0);
  stop(SIGINT);
  EXPECT_EQ(filters(), "");
}

TEST_F(Firewall, ConnectionsGoOnWhileWeirIsDownAndAfterItIsBack) {
  start(kStateful);
  Connection before = connect_hosts(*middle, *left, 7000);
  std::swap(before.sender, before.receiver);
  for (const int signal : {SIGKILL, SIGTERM}) {
    stop(signal);
    expect_to_carry(before, 100'000);
    const Connection meanwhile = connect_hosts(*middle, *left, 7000 + signal);
    expect_transfer(*left, *middle, signal == SIGKILL ? 81 : 82, 100'000);
    EXPECT_THAT(arrivals({53}), testing::IsEmpty());
    start(kStateful);
    expect_to_carry(before, 100'000);
    expect_to_carry(meanwhile, 100'000);
  }
  stop(SIGKILL);
  EXPECT_THAT(filters(), HasSubstr("weir_track_out"));
  cleanup();
  EXPECT_EQ(filters(), "");
}

TEST_F(Firewall, ForgedHandshakesEvictNoRealConnectionAndKeepNoClientOut) {
  // The forged range is left's, which stays silent, since the answers go to another hardware address.
  left->space.run("ip address add 203.0.113.1/24 dev lo");
  middle->space.run("ip neighbour add 192.0.2.9 lladdr 02:00:00:00:00:09 dev wan");
  middle->space.run("ip route add 203.0.113.0/24 via 192.0.2.9");
  start(kStateful);
  const Connection real = connect_hosts(*left, *middle, 80);
  expect_to_carry(real, 1000);
  const UniqueFd listener = middle->space.socket(AF_INET6, SOCK_STREAM);
  const sockaddr_in6 any = place("::", 89);
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any), 0);
  ASSERT_EQ(listen(listener.get(), 8), 0);
  for (uint16_t forger = 0; forger < 1000; ++forger) {
    for (const uint16_t flags : {0x02, 0x10})
      inject(tcp(1024 + forger, 89, flags), fmt::format("203.0.113.{}", 1 + forger % 250));
    if (forger % 50 == 49) arrivals({});
  }
  EXPECT_GT(daemon->stats().number("/conntrack/host/evicted"), 500);
  expect_to_carry(real, 100'000);
  expect_transfer(*left, *middle, 81, 100'000);

  // A blind RST has the ports, and not the sequence number.
  sockaddr_in own{};
  socklen_t size = sizeof own;
  getsockname(real.sender.get(), reinterpret_cast<sockaddr*>(&own), &size);
  const uint64_t invalid = count_of("invalid");
  inject(tcp(ntohs(own.sin_port), 80, 0x04));
  EXPECT_TRUE(eventually([&] { return count_of("invalid") == invalid + 1; }));
}

TEST_F(Firewall, ClosedConnectionsMakeRoom) {
  start(kStateful);
  for (uint16_t port = 7000; port < 7200 && !HasFailure(); ++port) expect_transfer(*middle, *left, port, 1);
  EXPECT_EQ(daemon->stats().number("/conntrack/host/refused"), 0);
}

TEST_F(Firewall, WhatMovesBetweenHostAndARuleIsNeverRefused) {
  const std::string start_of_file = "version: 1\nports: [{name: wan, iface: wan}]\ndefault: drop\n";
  const std::string files[] = {
      start_of_file + "host: [{src_port: 1}]\n",
      start_of_file + "stages: [{name: a, rules: [{match: {src_port: 1}, verdict: pass}]}]\n"};
  start(files[0]);
  {
    const std::jthread sender([&](const std::stop_token& token) {
      for (int sent = 0; sent < 100'000 && !token.stop_requested(); ++sent) {
        inject(udp(1, kSinkPort));
        std::this_thread::sleep_for(200us);
      }
    });
    for (int turn = 1; turn <= 6; ++turn)
      ASSERT_EQ(daemon->weirctl({"apply", daemon->write_rules(files[turn % 2])}).status, 0);
  }
  EXPECT_GT(daemon->stats().number("/xdp_passed/packets"), 0);
  EXPECT_EQ(daemon->stats().number("/verdicts/drop/packets"), 0);
}

TEST_F(Firewall, AScanOfTheExampleFindsOnlyWhatItOffers) {
  std::string rules = read_file(source_path("config/host.yaml"));
  rules.erase(0, rules.find("version: 1"));
  start(rules.replace(rules.find("iface: eth0"), 11, "iface: wan"));
  const Wire inside(middle->space, "wan");
  std::set<std::string> found;
  const auto collect = [&] {
    inject(udp(1024, 443, "last"));
    for (auto frame = inside.receive(); frame && !frame->ends_with("last"); frame = inside.receive()) {
      const auto* bytes = reinterpret_cast<const uint8_t*>(frame->data());
      if (load_be16(bytes + 12) == 0x0800)
        found.insert(fmt::format("{} {}", bytes[23] == IPPROTO_TCP ? "tcp" : "udp", load_be16(bytes + 36)));
    }
  };
  const uint16_t sources[] = {0, 20, 53, 80, 123, 443, 547, 65535};
  const uint16_t all_flags[] = {0x02, 0x10, 0x12, 0x04, 0x14, 0x01, 0x11, 0x00, 0x29, 0x03, 0xff};
  for (unsigned port = 0; port <= 65535; ++port) {
    inject(udp(sources[port % std::size(sources)], port));
    inject(tcp(sources[port % std::size(sources)], port, all_flags[port % std::size(all_flags)]));
    if (port % 64 == 63) collect();
  }
  for (const uint16_t port : {22, 53, 68, 80, 161, 443, 546, 32768}) {
    for (const uint16_t source : sources) {
      inject(udp(source, port));
      for (const uint16_t flags : all_flags) inject(tcp(source, port, flags));
    }
    collect();
  }
  EXPECT_THAT(found, ElementsAre("tcp 443", "tcp 80", "udp 443"));
  EXPECT_GT(daemon->stats().number("/verdicts/drop/packets"), 131'000);
}

TEST_F(Firewall, AChangeSaysWhatItMovesOutOfXdp) {
  const std::string rules = kFirewallPort + R"(stages:
  - {name: first, type: bpf}
  - {name: limits}
  - {name: input, rules: [{name: ban, match: {src_port: 1}, verdict: drop}]}
)";
  start(rules);
  EXPECT_EQ(daemon->weirctl({"add", "limits", "{name: a, match: {dst_port: 7}, verdict: drop}"}).err, "");
  EXPECT_THAT(
      daemon
          ->weirctl({"add", "limits",
                     "{name: b, match: {ip_proto: tcp}, actions: [{police: {pps: 9}}], verdict: next}"})
          .err,
      HasSubstr("the packets of rule 'b' of stage 'limits' move out of XDP"));
  EXPECT_THAT(
      daemon->weirctl({"add", "first", "{name: c, filter: vlan, verdict: drop}"}).err,
      HasSubstr(
          "rule 'ban' of stage 'input' moves out of XDP, to the slower workers: it is behind stage 'first'"));
  ASSERT_EQ(daemon->weirctl({"del", "first", "c"}).status, 0);
  std::string slower = rules;
  slower.replace(slower.find("type: bpf"), 9, "type: bpf, rules: [{filter: vlan, verdict: drop}]");
  EXPECT_THAT(daemon->weirctl({"apply", daemon->write_rules(slower)}).err,
              HasSubstr("`default` moves out of XDP"));
}

}  // namespace
}  // namespace weir::test
