// Busy flows in XDP, as an operator meets them.
#include <sys/socket.h>

#include <cstring>

#include "tests/live/rig/lab.h"

namespace weir::test {
namespace {

class FlowOffloading : public Lab {
 protected:
  // XDP leaves merged frames and unfinished checksums to the workers.
  void SetUp() override {
    Lab::SetUp();
    if (!IsSkipped()) left->space.run("ethtool -K eth0 tx off");
  }

  uint64_t figure(const std::string& place) { return daemon->stats().number(place); }

  // Carries data until a whole transfer has all but missed the workers.
  bool leaves_the_workers(const Connection& connection) {
    return eventually([&] {
      const uint64_t before = figure("/ports/0/rx/packets");
      expect_to_carry(connection, 1 << 20);
      return HasFailure() || figure("/ports/0/rx/packets") - before < 10;
    });
  }

  // Sends 100 datagrams to the host, and returns how many more this counter then has.
  uint64_t growth(const std::string& place) {
    const uint64_t before = figure(place);
    const Wire wire(left->space, "eth0");
    for (int i = 0; i < 100; ++i) wire.send(datagram(*middle, 1024));
    sent += 100;
    return stats_after(sent).number(place) - before;
  }
  bool comes_to_offload(const std::string& verdict) {
    return eventually([&] { return growth("/xdp_flows/verdicts/" + verdict + "/packets") == 100; });
  }

  uint64_t sent = 0;
};

TEST_F(FlowOffloading, ATransferToTheHostLeavesTheTapNearlyIdle) {
  for (const std::string mode : {"native", "generic"}) {
    SCOPED_TRACE(mode);
    start("version: 1\nports: [{name: wan, iface: wan, mode: " + mode +
          "}]\nhost: [arp, nd]\nstages: [{name: edge, rules: [{name: web, match: {ip_proto: tcp}, verdict: "
          "pass}]}]\n"
          "default: drop\nearly_drop: false\n");
    const Connection connection = connect_hosts(*left, *middle, mode == "native" ? 80 : 81);
    EXPECT_TRUE(leaves_the_workers(connection));
    EXPECT_TRUE(eventually([&] {
      const Json stats = daemon->stats();
      return stats.number("/rules/0/packets") ==
             stats.number("/ports/0/rx/packets") + stats.number("/xdp_flows/verdicts/pass/packets");
    }));
    EXPECT_THAT(daemon->weirctl({"stats"}).out, HasSubstr("flows in XDP: "));
    expect_clean_exit(daemon->stop(SIGINT));
  }
}

TEST_F(FlowOffloading, AStatefulFirewallHandsOverItsConnectionsUntilTheyAreFlushed) {
  start(R"(version: 1
ports: [{name: wan, iface: wan}]
host: [arp, nd]
conntrack: {tcp_pickup: false, commit: explicit}
stages:
  - name: edge
    rules:
      - {name: known, match: {ct_state: +est}, verdict: pass}
      - {name: web, match: {ct_state: +new, ip_proto: tcp, dst_port: 80}, actions: [ct_commit], verdict: pass}
      - {name: invalid, match: {ct_state: +inv}, verdict: drop}
default: drop
)");
  const Connection connection = connect_hosts(*left, *middle, 80);
  EXPECT_TRUE(leaves_the_workers(connection));
  EXPECT_EQ(daemon->weirctl({"conntrack", "flush"}).status, 0);
  EXPECT_EQ(send(connection.sender.get(), "x", 1, MSG_NOSIGNAL), 1);
  EXPECT_TRUE(eventually([&] { return figure("/rules/2/packets") != 0; }));
  EXPECT_FALSE(is_readable(connection.receiver.get(), {}));
}

TEST_F(FlowOffloading, EveryPacketAfterAChangeObeysIt) {
  const std::string rules =
      "version: 1\nports: [{name: wan, iface: wan}]\nhost: [arp, nd]\n"
      "stages: [{name: edge, rules: [{actions: [{mark: 1}], verdict: pass}]}]\n";
  start(rules);
  for (int turn = 0; turn < 2; ++turn) {
    ASSERT_TRUE(comes_to_offload("pass"));
    EXPECT_EQ(daemon->weirctl({"add", "edge", "{name: ban, actions: [swap_mac], verdict: drop}"}).status, 0);
    EXPECT_EQ(growth("/verdicts/drop/packets"), 100);
    ASSERT_TRUE(comes_to_offload("drop"));
    EXPECT_EQ(daemon->weirctl({"del", "edge", "ban"}).status, 0);
    EXPECT_EQ(growth("/verdicts/drop/packets"), 0);
  }
  ASSERT_TRUE(comes_to_offload("pass"));
  EXPECT_THAT(daemon->weirctl({"apply", daemon->write_rules(rules + "flow_offload: maybe")}).err,
              HasSubstr("expected true, false or all"));
  EXPECT_EQ(daemon->weirctl({"apply", daemon->write_rules(rules + "flow_offload: off")}).status, 0);
  EXPECT_EQ(growth("/ports/0/rx/packets"), 100);
  EXPECT_FALSE(daemon->stats().flag("/xdp_flows/active"));
  EXPECT_THAT(daemon->weirctl({"rules"}).out, HasSubstr("flow_offload: false\n"));
}

TEST_F(FlowOffloading, ForwardsOnlyToAPeerThatTakesXdpFrames) {
  right->space.run("ethtool -K eth0 gro off");
  start(kBothPorts + kBridge + "flow_offload: all\n");
  const Connection connection = connect_hosts(*left, *right, 80);
  EXPECT_TRUE(eventually([&] {
    expect_to_carry(connection, 1 << 20);
    return HasFailure() || figure("/xdp_flows/declined/port") != 0;
  }));
  EXPECT_EQ(figure("/xdp_flows/packets"), 0);

  right->space.run("ethtool -K eth0 gro on");
  if (strverscmp(middle->space.run("uname -r").c_str(), "6.3") < 0)
    GTEST_SKIP() << "Linux 6.3 is needed to forward in XDP";
  EXPECT_TRUE(leaves_the_workers(connection));
  EXPECT_GT(figure("/xdp_flows/verdicts/forward/packets"), 500);
}

TEST_F(FlowOffloading, SendsRewrittenFramesUntilASetNamesTheirSource) {
  if (strverscmp(middle->space.run("uname -r").c_str(), "6.3") < 0)
    GTEST_SKIP() << "Linux 6.3 is needed to send from XDP";
  for (const Host* host : {left.get(), right.get()}) host->space.run("ethtool -K eth0 gro on");
  start(kBothPorts + R"(flow_offload: all
sets: {bad: {}}
stages:
  - name: edge
    rules:
      - {name: listed, match: {src_ip: {set: bad}}, verdict: drop}
      - {name: back, match: {src_port: 1}, actions: [swap_mac, {set: {src_ip: 192.0.2.254, dst_ip: 192.0.2.1}}], verdict: tx}
      - {name: across, match: {src_port: 2}, actions: [{push_vlan: 7}, dec_ttl, {set: {src_port: 3}}], verdict: {forward: lan}}
default: drop)");
  const Wire at_left(left->space, "eth0");
  const Wire at_right(right->space, "eth0");
  const Bytes back = ethernet(ipv4(udp(1, kSinkPort, "weir"), {.src = middle->address, .dst = left->address}),
                              {.dst = left->mac, .src = middle->mac});
  const Bytes across =
      ethernet(ipv4(udp(3, kSinkPort, "weir"), {.src = left->address, .dst = right->address, .ttl = 63}),
               {.dst = right->mac, .src = left->mac, .vlans = {7}});
  constexpr uint64_t kEach = 50;
  const auto send_both = [&](bool arrives) {
    for (uint64_t i = 0; i < kEach; ++i) {
      at_left.send(datagram(*middle, 1));
      at_left.send(datagram(*right, 2));
    }
    for (uint64_t i = 0; arrives && i < kEach && !HasFailure(); ++i) {
      EXPECT_EQ(at_left.receive(), back);
      EXPECT_EQ(at_right.receive(), across);
    }
    return stats_after(sent += 2 * kEach);
  };
  ASSERT_TRUE(eventually([&] {
    const uint64_t before = figure("/xdp_flows/packets");
    return send_both(true).number("/xdp_flows/packets") - before == 2 * kEach || HasFailure();
  }));

  const uint64_t each = sent / 2;
  EXPECT_EQ(daemon->weirctl({"set", "add", "bad", left->address}).status, 0);
  const Json stats = send_both(false);
  EXPECT_EQ(stats.number(stats.rule("listed") + "/packets"), 2 * kEach);
  for (const char* rule : {"back", "across"}) EXPECT_EQ(stats.number(stats.rule(rule) + "/packets"), each);
  EXPECT_EQ(stats.number("/verdicts/forward/bytes"), each * datagram(*right, 2).size());
  for (const Wire* wire : {&at_left, &at_right}) EXPECT_EQ(wire->receive({}), std::nullopt);
}

}  // namespace
}  // namespace weir::test
