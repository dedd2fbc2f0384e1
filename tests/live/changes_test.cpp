// Interfaces that change under a running weir, and ports with many queues.
#include <fmt/core.h>

#include <csignal>

#include "tests/live/rig/lab.h"

namespace weir::test {
namespace {

const std::string kOneOpenPort = R"(version: 1
ports: [{name: wan, iface: wan}]
host: [arp]
stages:
  - name: edge
    rules:
      - {name: open, match: {src_port: 1000-1999}, actions: [{police: {pps: 10M}}], verdict: pass}
      - {name: bounce, match: {src_port: 3000}, actions: [swap_mac], verdict: tx}
default: drop
)";

class Changes : public Lab {
 protected:
  // From as many ports, so that they spread over the queues.
  void expect_filtering() {
    const uint64_t dropped = daemon->stats().number("/verdicts/drop/packets");
    const Wire wire(left->space, "eth0");
    for (uint16_t flow = 0; flow < 200; ++flow) {
      wire.send(datagram(*middle, 2000 + flow, "forbidden"));
      wire.send(datagram(*middle, 1000 + flow, "passed"));
    }
    for (unsigned passed = 0; passed < 200; ++passed) {
      char payload[16];
      ASSERT_TRUE(is_readable(middle->sink.get(), kLongWait)) << passed;
      ASSERT_EQ(recv(middle->sink.get(), payload, sizeof payload, 0), 6);
    }
    EXPECT_TRUE(
        eventually([&] { return daemon->stats().number("/verdicts/drop/packets") == dropped + 200; }));
    EXPECT_FALSE(is_readable(middle->sink.get(), {}));
    const Bytes frame = datagram(*middle, 3000);
    wire.send(frame);
    EXPECT_EQ(wire.receive(), frame.substr(6, 6) + frame.substr(0, 6) + frame.substr(12));
  }
  bool logs(const std::string& text) {
    return eventually([&] { return daemon->process().err().find(text) != std::string::npos; });
  }
};

TEST_F(Changes, QueuesThatAreAddedAreFiltered) {
  left->space.run("ethtool -L eth0 tx 1");
  middle->space.run("ethtool -L wan rx 1");
  start(kOneOpenPort);
  middle->space.run("ethtool -L wan rx 2");
  left->space.run("ethtool -L eth0 tx 2");
  expect_filtering();
  EXPECT_TRUE(logs("it now has 2 queues"));
  EXPECT_EQ(daemon->stats().number("/ports/0/unfiltered/packets"), 0);
}

TEST_F(Changes, AnInterfaceThatIsMadeAnewIsFiltered) {
  start(kOneOpenPort);
  for (int round = 0; round < 2; ++round) {
    middle->space.run("ip link delete wan");
    ASSERT_TRUE(eventually([&] { return daemon->status().flag("/ports/0/gone"); }));
    left->sink = UniqueFd();
    middle->sink = UniqueFd();
    cable("wan", *left, "eth0");
    give_address(*left, "eth0");
    give_address(*middle, "wan");
    ASSERT_TRUE(eventually([&] { return daemon->status().flag("/ports/0/link_up"); }));
    expect_filtering();
    EXPECT_EQ(daemon->weirctl({"status"}).status, 0);
  }
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/ports/0/tx/packets") == 2; }));
}

TEST_F(Changes, ATapThatIsSetDownIsBroughtUpAndTooLargeAnMtuIsAFault) {
  start(kOneOpenPort);
  middle->space.run("ip link set weirpass0 down");
  ASSERT_TRUE(logs("TAP device was set down"));
  expect_filtering();
  // In native mode a veth refuses such an MTU.
  expect_clean_exit(daemon->stop(SIGINT));
  start("version: 1\nports: [{name: wan, iface: wan, mode: generic}]\n");
  middle->space.run("ip link set wan mtu 9000");
  EXPECT_TRUE(logs("its MTU is now 9000"));
  EXPECT_EQ(daemon->weirctl({"status"}).status, 1);
  middle->space.run("ip link set wan mtu 1500");
  EXPECT_EQ(daemon->weirctl({"status"}).status, 0);
}

TEST_F(Changes, TcpWorksInBothModesWithThePeersOffloadsOn) {
  uint16_t port = 5001;
  for (const char* mode : {"native", "generic"}) {
    start(
        fmt::format(
            "version: 1\nports: [{{name: wan, iface: wan, mode: {0}}}, {{name: lan, iface: lan, mode: {0}}}]",
            mode) +
        R"(
flow_offload: all
stages:
  - name: edge
    rules:
      - {match: {dst_mac: 02:00:00:00:00:fe}, verdict: pass}
      - {match: {in_port: wan, eth_type: arp}, actions: [{mirror: lan}], verdict: pass}
      - {match: {in_port: wan}, verdict: {forward: lan}}
      - {match: {in_port: lan}, verdict: {forward: wan}})");
    right->space.run("ethtool -K eth0 gro on");
    expect_transfer(*left, *middle, port++, 4 << 20);
    expect_transfer(*left, *right, port++, 8 << 20);
    EXPECT_EQ(daemon->stats().number("/losses/tx_too_big"), 0);
    expect_clean_exit(daemon->stop(SIGINT));
  }
  for (const Host* host : {left.get(), middle.get(), right.get()})
    EXPECT_THAT(host->space.run("nstat -asz TcpInCsumErrors"), testing::ContainsRegex("Errors +0 "));
}

// Twelve queues need two pools, and `lan` has a queue in only one of them.
TEST_F(Changes, ForwardsBetweenPools) {
  middle->space.run("ip link delete wan");
  middle->space.run("ip link add wan numrxqueues 10 up type veth peer name eth0 numtxqueues 10 netns " +
                    left->space.path());
  left->space.run("ethtool -L eth0 tx 10");
  middle->space.run("ethtool -L wan rx 10");
  left->sink = UniqueFd();
  give_address(*left, "eth0");
  start(kBothPorts + kBridge);
  const Wire in(left->space, "eth0");
  const Wire out(right->space, "eth0");
  for (uint16_t flow = 1; flow <= 300; ++flow) {
    in.send(datagram(*right, flow));
    ASSERT_EQ(out.receive(), datagram(*right, flow));
  }
  EXPECT_GT(daemon->stats().number("/ports/0/queues/9/rx/packets"), 0);
}

}  // namespace
}  // namespace weir::test
