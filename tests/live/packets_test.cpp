// What weir does with packets.
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <csignal>
#include <set>

#include "tests/live/rig/lab.h"

namespace weir::test {
namespace {

class Packets : public Lab {
 protected:
  // Sends that many flows from left to right, a few at a time, and expects each to arrive unchanged.
  void expect_to_cross(unsigned flows) {
    const Wire in(left->space, "eth0");
    const Wire out(right->space, "eth0");
    for (unsigned flow = 0; flow < flows;) {
      std::set<Bytes> waiting;
      for (; waiting.size() < 200 && flow < flows; ++flow)
        in.send(*waiting.insert(datagram(*right, 1024 + flow)).first);
      while (!waiting.empty()) ASSERT_EQ(waiting.erase(out.receive().value_or("")), 1);
    }
  }
};

TEST_F(Packets, PingAndTcpCross) {
  start(kBothPorts + kBridge, {.spin = true});
  EXPECT_TRUE(ping(*left, right->address));
  expect_transfer(*left, *right, 5001, 4 << 20);
  expect_transfer(*right, *left, 5002, 4 << 20);

  for (const auto& [host, address] :
       {std::pair(left.get(), "2001:db8::1"), std::pair(right.get(), "2001:db8::2")}) {
    host->space.set_sysctl("net/ipv6/conf/eth0/disable_ipv6", "0");
    host->space.run(fmt::format("ip address add {}/64 dev eth0 nodad", address));
  }
  EXPECT_TRUE(ping(*left, "2001:db8::2"));
}

TEST_F(Packets, EachVerdictDoesWhatItSaysAndCountsExactly) {
  start(kBothPorts + R"(
host: [{ip_proto: udp, src_port: 5000-5999}]
stages:
  - name: edge
    type: flower
    rules:
      - {name: drop, match: {ip_proto: udp, src_port: 1000-1999}, verdict: drop}
      - {name: pass, match: {ip_proto: udp, src_port: 2000-2999}, verdict: pass}
      - {name: tx, match: {ip_proto: udp, src_port: 3000-3999}, actions: [swap_mac], verdict: tx}
      - {name: forward, match: {ip_proto: udp, src_port: 4000-4999}, verdict: {forward: lan}}
      - {name: loop, match: {ip_proto: udp, src_port: 6000-6999}, verdict: {goto: again}}
  - name: again
    type: flower
    rules: [{name: back, match: {ip_proto: udp}, verdict: {goto: edge}}]
)");
  const Wire at_left(left->space, "eth0");
  const Wire at_middle(middle->space, "wan");
  const Wire at_right(right->space, "eth0");
  constexpr unsigned kEach = 100;
  uint64_t bytes = 0;  // of each kind
  for (uint16_t i = 0; i < kEach; ++i) {
    const Bytes payload(size_t{i} * 14, 'x');
    const auto sent = [&](const Host& to, uint16_t port) {
      Bytes frame = datagram(to, port + i, payload);
      at_left.send(frame);
      return frame;
    };
    bytes += sent(*right, 1000).size();
    sent(*right, 6000);
    const Bytes passed = sent(*middle, 2000);
    ASSERT_EQ(at_middle.receive(), passed);
    const Bytes bounced = sent(*right, 3000);
    const Bytes forwarded = sent(*right, 4000);
    const Bytes for_host = sent(*middle, 5000);
    ASSERT_EQ(at_left.receive(), bounced.substr(6, 6) + bounced.substr(0, 6) + bounced.substr(12));
    ASSERT_EQ(at_right.receive(), forwarded);
    ASSERT_EQ(at_middle.receive(), for_host);
  }

  stats_after(5 * kEach);
  ASSERT_TRUE(eventually([&] { return daemon->stats().number("/ports/1/tx/bytes") == bytes; }));
  ASSERT_TRUE(eventually([&] { return daemon->stats().number("/ports/0/tx/bytes") == bytes; }));
  const Outcome shown = daemon->weirctl({"stats", "--json"});
  const Json stats(shown.out);
  const auto expect_kinds = [&](const std::string& place, unsigned kinds) {
    EXPECT_EQ(stats.number(place + "/packets"), kinds * kEach) << place;
    EXPECT_EQ(stats.number(place + "/bytes"), kinds * bytes) << place;
  };
  for (const std::string verdict : {"drop", "pass", "tx", "forward"}) {
    expect_kinds(stats.rule(verdict), 1);
    expect_kinds("/verdicts/" + verdict, verdict == "pass" ? 2 : 1);  // `host` is passed too
  }
  expect_kinds("/verdicts/aborted", 1);
  expect_kinds("", 6);
  expect_kinds("/xdp", 1);
  expect_kinds("/xdp_passed", 1);
  expect_kinds("/ports/0/rx", 3);
  expect_kinds("/ports/0/host", 1);
  expect_kinds("/ports/0/tx", 1);
  expect_kinds("/ports/1/tx", 1);
  expect_kinds("/ports/1/rx", 0);
  EXPECT_EQ(stats.number("/losses/total"), 0);
  for (const Wire* wire : {&at_left, &at_middle, &at_right}) EXPECT_EQ(wire->receive({}), std::nullopt);
}

TEST_F(Packets, TagsArePushedAndPopped) {
  start(kBothPorts + R"(
stages:
  - name: edge
    type: flower
    rules:
      - {match: {ip_proto: udp, src_port: 1}, actions: [{push_vlan: 100}], verdict: {forward: lan}}
      - {match: {ip_proto: udp, src_port: 2}, actions: [pop_vlan], verdict: {forward: lan}}
      - {match: {ip_proto: udp, src_port: 3}, actions: [pop_vlan, {push_vlan: 9}], verdict: tx}
      - {match: {ip_proto: udp, src_port: 4}, actions: [pop_vlan], verdict: pass}
)");
  const Wire at_left(left->space, "eth0");
  const Wire at_middle(middle->space, "wan");
  const Wire at_right(right->space, "eth0");
  const struct {
    uint16_t port;
    std::string_view before, after;
    const Wire& exit;
  } cases[] = {{1, "", {"\x81\0\0\x64", 4}, at_right},
               {1, {"\x81\0\0\x07", 4}, {"\x81\0\0\x64\x81\0\0\x07", 8}, at_right},
               {2, {"\x81\0\0\x07", 4}, "", at_right},
               {2, {"\x88\xa8\0\x08\x81\0\0\x07", 8}, {"\x81\0\0\x07", 4}, at_right},
               {3, {"\x81\0\0\x07", 4}, {"\x81\0\0\x09", 4}, at_left},
               {4, {"\x81\0\0\x07", 4}, "", at_middle}};
  // Enough rounds that buffers whose frames had moved are used again.
  for (size_t round = 0; round < 1400; ++round) {
    for (const auto& each : cases) {
      const Bytes plain = datagram(each.port == 4 ? *middle : *right, each.port, Bytes(round, 'x'));
      at_left.send(Bytes(plain).insert(12, each.before));
      ASSERT_EQ(each.exit.receive(), Bytes(plain).insert(12, each.after)) << each.port << ' ' << round;
    }
  }
  EXPECT_EQ(daemon->stats().number("/losses/total"), 0);
}

TEST_F(Packets, TcpReachesTheHostByHostAndByPass) {
  for (const std::string mode : {"native", "generic"}) {
    SCOPED_TRACE(mode);
    const uint16_t port = mode == "native" ? 22 : 23;
    start(fmt::format(R"(version: 1
ports: [{{name: wan, iface: wan, mode: {}}}]
host: [arp, {{ip_proto: tcp, dst_port: 22-23}}]
stages: [{{name: edge, type: flower, rules: [{{name: web, match: {{ip_proto: tcp, dst_port: 80-81}}, verdict: pass}}]}}]
default: drop
)",
                      mode));
    expect_transfer(*left, *middle, port, 1 << 20);
    EXPECT_EQ(daemon->stats().number("/ports/0/rx/packets"), 0);
    EXPECT_GT(daemon->stats().number("/ports/0/host/bytes"), 1 << 20);
    expect_transfer(*left, *middle, port + 58, 1 << 20);
    EXPECT_GT(daemon->stats().number("/rules/0/bytes"), 1 << 20);
    expect_clean_exit(daemon->stop(SIGINT));
  }
}

TEST_F(Packets, PassFollowsAChangeOfAddress) {
  start("version: 1\nports: [{name: wan, iface: wan}]\n");
  middle->space.run("ip link set wan address 02:00:00:00:00:77");
  middle->mac = 0x020000000077;
  const Wire in(left->space, "eth0");
  EXPECT_TRUE(eventually([&] {
    in.send(datagram(*middle, 1));
    return is_readable(middle->sink.get(), std::chrono::milliseconds(50));
  }));
}

TEST_F(Packets, EveryQueueIsBoundAndBuffersGoRound) {
  start(kBothPorts + kBridge, {.lcores = 3, .spin = true});
  const Json status = daemon->status();
  EXPECT_EQ(status.number("/ports/0/queues/0/lcore"), 1);
  EXPECT_EQ(status.number("/ports/0/queues/1/lcore"), 2);

  // More than the pool holds, so one buffer lost for each would stop it.
  const unsigned flows = daemon->stats().number("/buffers/total") + 1000;
  expect_to_cross(flows);
  const Json stats = stats_after(flows);
  const uint64_t first = stats.number("/ports/0/queues/0/rx/packets");
  EXPECT_THAT(first, AllOf(testing::Gt(flows / 4), testing::Lt(flows * 3 / 4)));
  EXPECT_EQ(first + stats.number("/ports/0/queues/1/rx/packets"), flows);
  EXPECT_EQ(stats.number("/ports/0/unfiltered/packets"), 0);
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/buffers/in_flight") == 0; }));
}

// A TAP has combined channels, as a card has, so its queues share one DPDK device.
TEST_F(Packets, QueuesOfOneDeviceStayApart) {
  std::vector<UniqueFd> queues(3);
  middle->space.enter([&] {
    for (UniqueFd& queue : queues) {
      ifreq request{};
      std::string_view("card").copy(request.ifr_name, IFNAMSIZ);
      request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_MULTI_QUEUE;
      queue = UniqueFd(open("/dev/net/tun", O_RDWR | O_CLOEXEC));
      if (ioctl(queue.get(), TUNSETIFF, &request) != 0) throw_errno("cannot make a TAP");
    }
  });
  middle->space.run("ip link set card up");
  start(R"(version: 1
ports: [{name: card, iface: card}, {name: lan, iface: lan}]
stages: [{name: last, type: flower, queues: [2], rules: [{name: all, verdict: {forward: lan}}]}]
early_drop: false
default: drop
)");
  const Wire out(right->space, "eth0");
  for (uint16_t queue = 0; queue < 3; ++queue) {
    const Bytes frame = datagram(*right, queue, Bytes(queue, 'x'));
    ASSERT_EQ(write(queues[queue].get(), frame.data(), frame.size()), frame.size());
    EXPECT_EQ(stats_after(queue + 1).number(fmt::format("/ports/0/queues/{}/rx/bytes", queue)), frame.size());
  }
  EXPECT_EQ(out.receive(), datagram(*right, 2, "xx"));
  expect_clean_exit(daemon->stop(SIGINT));
  EXPECT_EQ(xdp_program_id("card"), 0);
}

TEST_F(Packets, OneLcoreAloneWorks) {
  start(kBothPorts + kBridge, {.lcores = 1});
  expect_to_cross(500);
  EXPECT_EQ(daemon->weirctl({"status"}).status, 0);
}

TEST_F(Packets, AWorkerWithNoQueueOnTheOutputHandsOver) {
  start("version: 1\nports: [{name: wan, iface: wan}, {name: lan, iface: lan, queues: [1]}]" + kBridge,
        {.lcores = 3});
  expect_to_cross(3000);
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/ports/1/queues/0/tx/packets") == 3000; }));
}

TEST_F(Packets, QueuesLeftOutGoUnfilteredAndSaySo) {
  start("version: 1\nports: [{name: wan, iface: wan, queues: [1]}]\ndefault: drop\n");
  EXPECT_THAT(daemon->process().err(), AllOf(HasSubstr("leaves out queue 0"), HasSubstr("unfiltered")));
  const Wire in(left->space, "eth0");
  for (uint16_t flow = 1; flow <= 200; ++flow) in.send(datagram(*middle, flow));
  const auto count = [&](const char* place) { return daemon->stats().number(place); };
  ASSERT_TRUE(eventually(
      [&] { return count("/ports/0/unfiltered/packets") + count("/verdicts/drop/packets") == 200; }));
  EXPECT_GT(count("/verdicts/drop/packets"), 0);
  EXPECT_TRUE(is_readable(middle->sink.get(), kLongWait));
}

TEST_F(Packets, TagsAreSeenAndKept) {
  ASSERT_THAT(settings(), HasSubstr("rx-vlan-offload: on"));
  start(kBothPorts + R"(
stages: [{name: edge, type: flower, rules: [{name: tagged, match: {vlan_id: 100}, verdict: {forward: lan}}]}]
default: drop
)");
  EXPECT_THAT(settings(), HasSubstr("rx-vlan-offload: off"));
  const Wire in(left->space, "eth0");
  const Wire out(right->space, "eth0");
  in.send(datagram(*right, 1));
  in.send(datagram(*right, 1, "", {101}));
  // The tag does not count towards the MTU.
  const Bytes full = datagram(*right, 1, Bytes(1472, 'x'), {100});
  in.send(full);
  EXPECT_EQ(out.receive(), full);
  EXPECT_EQ(stats_after(3).number("/verdicts/drop/packets"), 2);
}

TEST_F(Packets, FramesOverTheOutputsMtuAreCountedApart) {
  left->space.run("ip link set eth0 mtu 3498");
  right->space.run("ip link set eth0 mtu 3498");
  middle->space.run("ip link set wan mtu 3498");
  start(kBothPorts + kBridge);
  const Wire in(left->space, "eth0");
  const Wire out(right->space, "eth0");
  in.send(ethernet(ipv4(udp(1, kSinkPort, Bytes(1473, 'x')), {.fragment = 0x4000})));
  in.send(datagram(*right, 1, Bytes(1472, 'x')));
  EXPECT_EQ(out.receive().value_or("").size(), 1514);
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/ports/1/losses/tx_too_big") == 1; }));
  EXPECT_EQ(stats_after(2).number("/verdicts/drop/packets"), 0);

  middle->space.run("ip link set lan mtu 3498");
  ASSERT_TRUE(eventually([&] { return daemon->status().number("/ports/1/mtu") == 3498; }));
  const Bytes largest = datagram(*right, 1, Bytes(3470, 'x'));
  in.send(largest);
  EXPECT_EQ(out.receive(), largest);
}

TEST_F(Packets, EachBufferThatAQueueIsLentTakesTheLargestFrame) {
  for (const Host* host : {left.get(), right.get()}) host->space.run("ip link set eth0 mtu 3498");
  for (const std::string iface : {"wan", "lan"}) middle->space.run("ip link set " + iface + " mtu 3498");
  start(kBothPorts + "on_exit: open\nflow_offload: false\n" + kBridge);
  const Wire in(left->space, "eth0");
  const Wire out(right->space, "eth0");
  const auto frame = [&](unsigned number) {
    return datagram(*right, 1, big_endian(number, 4) + Bytes(3466, static_cast<char>(number)));
  };
  constexpr unsigned kLent = 2048;
  // With the worker stopped they are all full at once, so one that overlaps another or is refused shows.
  daemon->process().signal(SIGSTOP);
  for (unsigned number = 0; number < kLent; ++number) in.send(frame(number));
  daemon->process().signal(SIGCONT);
  for (unsigned number = 0; number < kLent; ++number) ASSERT_TRUE(out.receive() == frame(number)) << number;
}

TEST_F(Packets, WhatAStalledWorkerMissesIsCounted) {
  start("version: 1\nports: [{name: wan, iface: wan}]\nearly_drop: false\ndefault: drop\n");
  const Wire in(left->space, "eth0");
  daemon->process().signal(SIGSTOP);
  constexpr unsigned kSent = 10'000;
  for (unsigned i = 0; i < kSent; ++i) in.send(datagram(*middle, i));
  daemon->process().signal(SIGCONT);
  const auto missed = [](const Json& stats) {
    return stats.number("/losses/ring_full") + stats.number("/losses/no_buffer");
  };
  EXPECT_TRUE(eventually([&] {
    const Json stats = daemon->stats();
    return stats.number("/verdicts/drop/packets") + missed(stats) == kSent;
  }));
  EXPECT_GT(missed(daemon->stats()), 0);
}

TEST_F(Packets, AnOutputThatIsDownCountsNothingAsSentAndRecovers) {
  middle->space.run("ip link set lan down");
  start("version: 1\nports: [{name: wan, iface: wan}, {name: lan, iface: lan, queues: [0]}]" + kBridge);
  EXPECT_THAT(daemon->process().err(), HasSubstr("ip link set lan up"));
  const Wire in(left->space, "eth0");
  for (unsigned sent = 0; sent < 3000; stats_after(sent)) {
    for (unsigned i = 0; i < 500; ++i) in.send(datagram(*right, ++sent));
  }
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/ports/1/losses/tx_dropped") == 3000; }));
  middle->space.run("ip link set lan up");
  ASSERT_TRUE(eventually([&] { return daemon->status().flag("/ports/1/link_up"); }));
  const Wire out(right->space, "eth0");
  in.send(datagram(*right, 1));
  EXPECT_EQ(out.receive(), datagram(*right, 1));
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/ports/1/tx/packets") == 1; }));
}

}  // namespace
}  // namespace weir::test
