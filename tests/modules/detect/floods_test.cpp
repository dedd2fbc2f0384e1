// The floods that are stopped, and the crowds that are not.
#include "tests/modules/detect/floods.h"

namespace weir::test {
namespace {

TEST_F(Floods, NtpReflection) {
  add_flood(as_ntp);
  expect_stopped(1);
  EXPECT_EQ(rules().at(0)->at("match").json(),
            R"({"dst_ip":"203.0.113.10","ip_proto":"udp","src_port":123,"ip_len":468})"
            "\n");
}

TEST_F(Floods, DnsReflectionInFragments) {
  add_flood([&](Datagram& packet) { as_dns_fragment(packet); });
  expect_stopped(2);
}

TEST_F(Floods, Syn) {
  add_flood([](Datagram& packet) { as_tcp(packet, 0x02); });
  expect_stopped(1);
  EXPECT_EQ(rules().at(0)->text("action"), "challenge_syn");
}

TEST_F(Floods, AckFromOnePlace) {
  add_flood([&](Datagram& packet) {
    as_tcp(packet, 0x10);
    packet.ttl = traffic.between(52, 56);
  });
  expect_stopped(1);
}

TEST_F(Floods, SpreadOverASubnet) {
  add_flood([&](Datagram& packet) {
    packet.host = traffic.between(0, 255);
    packet.src_port = 1900;
    packet.length = traffic.between(260, 380);
  });
  expect_stopped(1, "203.0.113.0/24");
}

TEST_F(Floods, AtTheQuicPort) {
  add_flood([](Datagram& packet) {
    packet.dst_port = 443;
    packet.length = 1032;
  });
  expect_stopped(1);
}

TEST_F(Floods, SlowRamp) {
  end = start + 20;
  traffic.add_flood(
      start, end, 2600,
      [&](Datagram& packet) {
        packet.src_port = 389;
        packet.length = traffic.between(1200, 1480);
      },
      [&](double time) { return 130 * (time - start); });
  // With ordinary traffic, the subnet is then over the threshold.
  traffic.set_start(0, start + 9);
  expect_stopped(1);
}

TEST_F(Floods, Pings) {
  add_flood([&](Datagram& packet) {
    packet.protocol = 1;
    packet.flags = 8;
    packet.length = traffic.between(200, 1400);
  });
  expect_stopped(1);
}

TEST_F(Floods, TwoAtOnce) {
  add_flood(
      [&](Datagram& packet) {
        packet.src_port = 11211;
        packet.length = traffic.chance(0.95) ? 1408 : traffic.between(100, 1408);
      },
      3000);
  add_flood([](Datagram& packet) { as_tcp(packet, 0x02, 24); }, 3000);
  expect_stopped(2);
}

// As one flood, so that what gets through at the change counts against it.
TEST_F(Floods, OneThatShifts) {
  end = start + 12;
  add_flood(
      [&](Datagram& packet) {
        if (packet.time < start + 6.03) return as_ntp(packet);
        as_tcp(packet, 0x18);
        packet.length = 20 + 1420;
      },
      3000);
  expect_stopped(2);
}

TEST_F(Floods, Ipv6Reflection) {
  add_flood([&](Datagram& packet) {
    packet.ipv6 = true;
    packet.src_port = 53;
    packet.length = traffic.between(900, 1240);
  });
  expect_stopped(1, "2001:db8:c::a");
}

TEST_F(Floods, Ipv6FragmentsSpreadOverASubnet) {
  add_flood([&](Datagram& packet) {
    packet.ipv6 = true;
    packet.host = traffic.between(0, 255);
    as_dns_fragment(packet);
  });
  expect_stopped(2, "2001:db8:c::/48");
}

TEST_F(Floods, UdpWithEverythingRandom) {
  add_flood([&](Datagram& packet) {
    packet.src_port = traffic.between(1, 65535);
    packet.dst_port = traffic.between(1, 65535);
    packet.length = traffic.between(8, 1480);
  });
  expect_stopped(1);
}

TEST_F(Floods, SynAckReflection) {
  add_flood([&](Datagram& packet) {
    const uint16_t port = packet.dst_port;
    as_tcp(packet, traffic.chance(0.9) ? 0x12 : 0x14, traffic.one_of({20, 24, 40}));
    packet.src_port = traffic.one_of({80, 443});
    packet.dst_port = port;
  });
  expect_stopped(1);
}

TEST_F(Floods, AckWithPayloadAndRealTtls) {
  add_flood([&](Datagram& packet) {
    as_tcp(packet, 0x10);
    packet.length += traffic.between(100, 1200);
  });
  expect_stopped(1);
}

TEST_F(Floods, RandomTcpFlags) {
  add_flood([&](Datagram& packet) {
    as_tcp(packet, traffic.between(0, 63));
    packet.ttl = 222;
  });
  expect_stopped(3);
}

TEST_F(Floods, SynsThatLookReal) {
  add_flood([&](Datagram& packet) {
    as_tcp(packet, 0x02, packet.ttl > 64 && packet.ttl <= 128 ? 32 : traffic.one_of({40, 40, 44}));
  });
  replay();
  EXPECT_GE(result.dropped.at(0), 0.99);
  // Real SYNs are challenged too, and no client answers in a replay.
  EXPECT_EQ(result.ordinary_lost, 0);
  EXPECT_EQ(rules().at(0)->text("action"), "challenge_syn");
}

TEST_F(Floods, BotsAtTheDnsPort) {
  add_flood([&](Datagram& packet) {
    packet.host = kDnsHost;
    packet.source = traffic.between(1, 300);
    packet.src_port = 2000 + packet.source * 97;
    packet.ttl = 40 + packet.source % 20;
    packet.dst_port = 53;
    packet.length = 8 + 61;
  });
  expect_stopped(1, "203.0.113.53");
}

TEST_F(Floods, GreInWavesAtAnIdleAddress) {
  end = start + 10;
  traffic.add_flood(
      start, end, 8000,
      [&](Datagram& packet) {
        packet.host = kIdleHost;
        packet.protocol = 47;
        packet.length = traffic.between(500, 560);
      },
      [&](double time) { return std::fmod(time - start, 4) < 1 ? 8000 : 0; });
  expect_stopped(1, "203.0.113.222");
}

TEST_F(Floods, OneThatMovesFromAddressToAddress) {
  end = start + 6;
  add_flood([&](Datagram& packet) {
    as_ntp(packet);
    packet.host = 1 + static_cast<unsigned>(2 * (packet.time - start));
  });
  replay();
  EXPECT_GE(result.dropped.at(0), 0.99);
  EXPECT_GE(result.spared, 0.99);
}

TEST_F(Floods, OneThatHidesInACrowd) {
  traffic.arrivals(start - 1, end, 300, [&](double time) { traffic.add_web_visit(time, kWebHost, false); });
  add_flood(
      [](Datagram& packet) {
        packet.src_port = 19;
        packet.dst_port = 443;
        packet.length = 1032;
      },
      2500);
  expect_stopped(1);
}

TEST_F(Floods, OneThatChangesEverySecondGetsABroadRule) {
  end = start + 8;
  add_flood(
      [](Datagram& packet) {
        packet.dst_port = 2000 + 7 * static_cast<unsigned>(packet.time);
        packet.length = 200 + 11 * static_cast<unsigned>(packet.time);
      },
      3000);
  // Each of its first changes gets through for a moment.
  traffic.set_start(0, start + 3);
  expect_stopped(4);
}

TEST_F(Floods, ACrowdAtANewServiceLosesNothing) {
  traffic.arrivals(start, end, 450,
                   [&](double time) { traffic.add_web_visit(time, kIdleHost, false, 8443); });
  expect_only_an_alert();
}

TEST_F(Floods, ACrowdThatGrowsSlowlyLosesNothing) {
  end = start + 12;
  traffic.arrivals(
      start, end, 300, [&](double time) { traffic.add_web_visit(time, kWebHost, false); },
      [&](double time) { return 25 * (time - start); });
  expect_only_an_alert();
}

TEST_F(Floods, DownloadsByQuicAndFromTheServerLoseNothing) {
  end = start + 3;
  add_transfer({.host = kIdleHost, .length = 1360, .src_port = 443, .dst_port = 50123}, 0, 0);
  add_transfer({.protocol = 6, .ttl = 200, .length = 20, .src_port = 50123, .dst_port = 443, .flags = 0x10},
               0, 2920);
  expect_only_an_alert();
}

TEST_F(Floods, ACrowdLosesNothing) {
  traffic.arrivals(start, end, 450, [&](double time) { traffic.add_web_visit(time, kWebHost, false); });
  expect_only_an_alert();
}

TEST_F(Floods, AFastDownloadLosesNothing) {
  add_transfer(
      {.host = kDnsHost, .protocol = 6, .length = 1480, .src_port = 8443, .dst_port = 50123, .flags = 0x10},
      1460, 0);
  expect_only_an_alert();
}

TEST_F(Floods, OneThatLooksOrdinaryOnlyAlerts) {
  traffic.arrivals(start, end, 5000, [&](double time) { traffic.add_dns_query(time, false); });
  expect_only_an_alert();
  EXPECT_EQ(attacks.at(0)->number("remainder"), 1);
}

TEST_F(Floods, TheRulesGoAndTheEventHasItsSizeAndTimes) {
  start = 10;
  end = 13;
  last = 25;
  add_flood(as_ntp);
  expect_stopped(1);
  const Report& attack = *attacks.at(0);
  const double scale = setting("WEIR_FLOOD_SCALE", 1);
  EXPECT_EQ(attack.text("start"), "2023-11-14T22:13:30Z");
  EXPECT_EQ(attack.text("end"), "2023-11-14T22:13:33Z");
  EXPECT_NEAR(attack.number("peak_pps") / scale, 5500, 500);
  EXPECT_NEAR(attack.number("peak_bps") / scale, 5000 * 482 * 8, 4e6);
  EXPECT_NEAR(attack.number("packets") / scale, 16'500, 1500);
  EXPECT_EQ(result.counters.items("stages").at(0)->number("rules"), 0);
}

TEST_F(Floods, AMonitoringStageMakesItATrialAndNoStageAnAlert) {
  end = start + 2;
  add_flood(as_ntp);
  replay("mitigate: auto", "stages: [{name: auto, mode: monitor}]");
  EXPECT_EQ(result.counters.number("verdicts/drop/packets"), 0);
  EXPECT_EQ(result.counters.items("stages").at(0)->number("rules"), 1);
  EXPECT_EQ(attacks.at(0)->text("mode"), "monitor");

  traffic.baseline.clear();
  result = traffic.replay("x-none: 0");
  attacks = result.counters.items("attacks");
  EXPECT_EQ(result.counters.items("stages").at(0)->number("rules"), 0);
  EXPECT_EQ(attacks.at(0)->text("mode"), "alert");
  EXPECT_EQ(rules().size(), 1);
}

TEST_F(Floods, HostTrafficIsNeitherCountedNorDropped) {
  start = 1;
  end = 4;
  add_flood(as_ntp);
  replay("mitigate: auto", "host: [{src_port: 123}]\nstages: [{name: auto}]");
  EXPECT_THAT(attacks, testing::IsEmpty());
  EXPECT_EQ(result.dropped.at(0), 0);
}

TEST_F(Floods, BeforeItHasLearnedOnlyAmplifiersAndSynsAreStopped) {
  start = 0;
  end = 3.5;
  add_flood(as_ntp, 3000);
  add_flood([](Datagram& packet) { as_tcp(packet, 0x02); }, 3000);
  add_flood([](Datagram& packet) { packet.length = 700; }, 3000);
  replay();
  EXPECT_THAT(result.dropped, ElementsAre(testing::Ge(0.99), testing::Ge(0.99), testing::Le(0.001)));
  EXPECT_EQ(result.ordinary_lost, 0);
  EXPECT_EQ(attacks.at(0)->number("learning"), 1);
}

}  // namespace
}  // namespace weir::test
