// States, time-outs and limits.
#include "weir/modules/conntrack/tracking.h"
#include "tests/modules/conntrack/gateway.h"

namespace weir::test {
namespace {

const std::string kClient = "10.0.0.2";
const std::string kServer = "198.51.100.1";

struct TcpStep {
  bool reply;
  uint16_t flags;
  const char* state;
  unsigned seconds_before = 0;
};

TEST(Tracking, FollowsTcpInBothFamilies) {
  const std::vector<TcpStep> open = {
      {false, kSyn, "new"}, {true, kSyn | kAck, "est+rpl"}, {false, kAck, "est"}};
  const std::vector<std::pair<bool, std::vector<TcpStep>>> stories = {
      {false, {{true, kSyn | kAck, "inv"}, {false, kRst, "inv"}, {false, kFin | kAck, "inv"}}},
      {false, {{false, kSyn, "new"}, {false, kSyn, "new", 59}, {true, kSyn | kAck, "inv", 61}}},
      {false, {{false, kSyn, "new"}, {true, kRst | kAck, "est+rpl"}, {false, kSyn, "new"}}},
      {false, {{false, kAck, "new"}, {true, kAck, "est+rpl"}, {false, kAck, "est", 80'000}}},
      {false,
       {{false, kSyn, "new"},
        {true, kSyn, "est+rpl"},
        {false, kSyn | kAck, "est"},
        {true, kAck, "est+rpl", 900}}},
      {true,
       {{false, 0, "inv"}, {false, kSyn | kFin, "inv"}, {true, kFin, "inv"}, {true, kSyn | kRst, "inv"}}},
      {true, {{true, kAck, "est+rpl", 86'399}, {true, kFin | kAck, "inv", 86'401}}},
      {true, {{false, kFin | kAck, "est"}, {true, kAck, "est+rpl", 119}, {true, kRst, "inv", 121}}},
      {true, {{false, kFin | kAck, "est"}, {true, kFin | kAck, "est+rpl"}, {false, kRst, "inv", 31}}},
      {true,
       {{false, kFin | kAck, "est"},
        {true, kFin | kAck, "est+rpl"},
        {true, kSyn, "new"},
        {false, kSyn | kAck, "est+rpl"}}},
      {true, {{true, kRst, "est+rpl"}, {false, kAck, "est"}, {false, kRst, "inv", 31}}},
      {true, {{true, kRst, "est+rpl"}, {true, kAck, "est+rpl"}, {false, kAck, "est", 900}}},  // a forged RST
  };
  for (const auto& [client, server] : {std::pair(kClient, kServer), {"fd00::2", "2001:db8::1"}}) {
    for (size_t n = 0; n < stories.size(); ++n) {
      Gateway gateway(tracking(""));
      std::vector<TcpStep> steps = stories[n].first ? open : std::vector<TcpStep>();
      steps.insert(steps.end(), stories[n].second.begin(), stories[n].second.end());
      for (const TcpStep& step : steps) {
        gateway.nanoseconds += step.seconds_before * kSecond;
        EXPECT_EQ(step.reply ? gateway.send(server, client, segment(80, 4000, step.flags))
                             : gateway.send(client, server, segment(4000, 80, step.flags)),
                  step.state)
            << "story " << n << ", step " << &step - steps.data();
      }
    }
  }
}

TEST(Tracking, KnowsOtherProtocols) {
  Gateway gateway(tracking("", "{tcp_pickup: false, size: 64}"));
  EXPECT_EQ(gateway.send(arp(1)), "untracked");
  EXPECT_EQ(gateway.send(ipv6(icmpv6(135))), "untracked");
  EXPECT_EQ(gateway.send(kClient, kServer, segment(1, 2, kAck)), "inv");
  EXPECT_EQ(gateway.send(kServer, kClient, icmp(0)), "inv");
  for (const auto& [there, back] : {std::pair(icmp(8), icmp(0)),
                                    {icmp(13), icmp(14)},
                                    {udp(1, 2), udp(2, 1)},
                                    {sctp(1, 2), sctp(2, 1)},
                                    {{50, "spi."}, {50, "spi."}}}) {
    EXPECT_EQ(gateway.send(kClient, kServer, there), "new");
    EXPECT_EQ(gateway.send(kServer, kClient, back), "est+rpl");
    EXPECT_EQ(gateway.send(kClient, kServer, there), "est");
  }
  EXPECT_EQ(gateway.send(kServer, kClient, icmp(8)), "new");
}

TEST(Tracking, RecordsOnlyWhatIsNotDroppedAndWhereverItIsDecided) {
  Gateway gateway(
      "default: drop\nstages:\n"
      "- {name: early, rules: [{match: {dst_port: 1}, verdict: tx}, {match: {dst_port: 2}, verdict: drop}]}\n"
      "- {name: late, rules: [{match: {ct_state: established}, verdict: tx}]}");
  for (const uint16_t port : {1, 2, 3}) {
    gateway.send(kClient, kServer, udp(9, port));
    EXPECT_EQ(gateway.send(kServer, kClient, udp(port, 9)), port == 1 ? "est+rpl" : "drop");
  }
  EXPECT_EQ(gateway.figures().created, 1);
}

TEST(Tracking, AWrappedPacketKeepsItsStateEvenIfItIsUntracked) {
  Gateway gateway(
      tracking("{actions: [{push_vxlan: {vni: 1, src_ip: 192.0.2.1, dst_ip: 192.0.2.2}}], verdict: next}"));
  EXPECT_EQ(gateway.send(arp(1)), "untracked");
  EXPECT_EQ(gateway.send(kClient, kServer, udp(1, 2)), "new");
  EXPECT_EQ(gateway.figures().created, 1);
}

TEST(Tracking, AFullTableDropsNothingForAMonitor) {
  Gateway gateway(
      "conntrack: {size: 8}\ndefault: tx\nstages:\n"
      "- {name: trial, mode: monitor, rules: [{name: r, match: {ct_state: established}, verdict: drop}]}\n"
      "- {name: s, rules: [{match: {dst_port: 99}, verdict: drop}]}");
  for (uint16_t port = 1; port <= 12; ++port) {
    EXPECT_EQ(gateway.send(kClient, kServer, udp(port, 53)), "new");
    EXPECT_EQ(gateway.send(kServer, kClient, udp(53, port)), port <= 8 ? "est+rpl" : "new");
  }
  EXPECT_EQ(gateway.rule("trial", "r").traffic.packets, 8);
}

TEST(Tracking, AMonitorDoesNotChangeWhichConnectionIsTracked) {
  Gateway gateway(
      "default: tx\nstages:\n"
      "- {name: trial, mode: monitor, rules: [{match: {ct_state: established}, verdict: drop}]}\n"
      "- {name: move, rules: [{match: {ip_proto: udp, dst_port: 53}, actions: [{set: {dst_port: 5353}}], "
      "verdict: next}]}\n"
      "- {name: s, rules: [{match: {ct_state: invalid}, verdict: drop}]}");
  EXPECT_EQ(gateway.send(kClient, kServer, udp(7, 53)), "new");
  EXPECT_EQ(gateway.send(kServer, kClient, udp(5353, 7)), "est+rpl");
}

TEST(Tracking, CommitsExplicitly) {
  Gateway gateway(
      tracking("{match: {dst_port: 1}, actions: [ct_commit], verdict: next}", "{commit: explicit}"));
  for (const uint16_t port : {1, 2}) EXPECT_EQ(gateway.send(kClient, kServer, udp(9, port)), "new");
  EXPECT_EQ(gateway.send(kServer, kClient, udp(1, 9)), "est+rpl");
  EXPECT_EQ(gateway.send(kServer, kClient, udp(2, 9)), "new");
}

TEST(Tracking, ASynFloodEvictsOnlyItself) {
  Gateway gateway(tracking("", "{size: 40, budget: 16}"));
  const auto flood = [&](uint16_t first_port) {
    for (uint16_t port = first_port; port < first_port + 100; ++port) {
      ASSERT_EQ(gateway.send("203.0.113.9", kServer, segment(port, 80, kSyn)), "new");
      gateway.send(kServer, "203.0.113.9", segment(80, port, kSyn | kAck));
      gateway.send("203.0.113.9", kServer, segment(port, 80, kAck, 0x12345678));  // a blind guess
      ASSERT_LE(gateway.figures().unconfirmed, 16);
    }
  };
  for (uint16_t port = 1; port <= 40; ++port) {
    flood(port * 100);
    EXPECT_EQ(gateway.send(kClient, kServer, segment(port, 80, kSyn)), "new");
    gateway.send(kServer, kClient, segment(80, port, kSyn | kAck));
    gateway.send(kClient, kServer, segment(port, 80, kAck));
  }
  EXPECT_EQ(gateway.send(kClient, kServer, segment(41, 80, kSyn)), "drop");
  EXPECT_EQ(gateway.dropped_for(DropCause::ConntrackFull), 1);
  for (uint16_t port = 1; port <= 40; ++port)
    EXPECT_EQ(gateway.send(kServer, kClient, segment(80, port, kAck)), "est+rpl");
  EXPECT_EQ(gateway.figures().evicted, 4000);
  gateway.nanoseconds += 90'000 * kSecond;
  EXPECT_EQ(gateway.send(kClient, kServer, segment(41, 80, kSyn)), "new");
}

TEST(Tracking, AFullTableFindsTheNewBehindAnyNumberOfConfirmed) {
  Gateway gateway(tracking("", "{size: 1000, budget: 1000}"));
  for (uint16_t port = 1; port < 1100; ++port) {
    ASSERT_EQ(gateway.send(kClient, kServer, udp(port, 53)), "new");
    if (port > 1 && port < 1000) gateway.send(kServer, kClient, udp(53, port));
  }
  EXPECT_EQ(gateway.figures().unconfirmed, 2);
}

TEST(Tracking, OffersTheHostsConnectionsToAFastPath) {
  Gateway gateway(tracking("{verdict: pass}"));
  conntrack::Connections& connections = *gateway.policy.part<conntrack::Tracking>().connections();
  const conntrack::Tuple tuple = conntrack::make_tuple(false, IPPROTO_TCP, {0x0a000002}, 9, {0xc6336401}, 22);
  EXPECT_EQ(gateway.send(kClient, kServer, segment(9, 22, kSyn)), "new");
  EXPECT_FALSE(connections.is_established_and_untranslated(tuple));
  EXPECT_EQ(gateway.send(kClient, kServer, segment(9, 22, kAck)), "est");
  for (unsigned day = 0; day < 3; ++day) {
    gateway.nanoseconds += 80'000 * kSecond;
    gateway.send(arp(1));
    EXPECT_TRUE(connections.keep_alive(tuple, gateway.policy.part<conntrack::Tracking>().settings()));
  }
  EXPECT_EQ(gateway.send(kClient, kServer, segment(9, 22, kFin | kAck)), "est");
  EXPECT_FALSE(connections.keep_alive(tuple, gateway.policy.part<conntrack::Tracking>().settings()));
  EXPECT_EQ(gateway.send(kClient, kServer, segment(9, 22, kSyn)), "new");
}

TEST(Tracking, ReplayGoesByTheCapturesClock) {
  const std::string rules = tracking("{match: {ct_state: invalid}, verdict: drop}");
  const Bytes there = ethernet(ip_packet(kClient, kServer, segment(9, 80, kAck)));
  const Bytes back = ethernet(ip_packet(kServer, kClient, segment(80, 9, kAck)));
  std::vector<Bytes> frames(3000, ethernet(arp(1)));  // with 30 seconds each, more than a day
  frames[0] = there;
  frames[1] = back;
  frames[2] = frames[2999] = ethernet(ip_packet(kServer, kClient, segment(80, 9, kSyn | kAck)));
  Gateway gateway(rules);
  const std::vector<std::string> trace = gateway.replay(frames, 30 * kSecond);
  EXPECT_THAT(trace[2], HasSubstr("tx"));
  EXPECT_THAT(trace[2999], HasSubstr("drop"));
  EXPECT_EQ(gateway.figures().expired, 1);
}

}  // namespace
}  // namespace weir::test
