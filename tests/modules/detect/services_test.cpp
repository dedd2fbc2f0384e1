// Services that are new or small, beside floods that come near them.
#include "tests/modules/detect/floods.h"

namespace weir::test {
namespace {

class Services : public Floods {
 protected:
  // So many clients send `pps` together. `shape` gets each one's next datagram, and may keep state in it.
  void add_clients(unsigned count, double from, double pps, const std::function<void(Datagram&)>& shape) {
    std::vector<Datagram> clients(count);
    for (Datagram& client : clients) {
      client = {.source = traffic.between(1, 0x1fffe),
                .ttl = traffic.internet_ttl(),
                .src_port = static_cast<uint16_t>(traffic.between(20'000, 65535)),
                .sequence = traffic.between(0, UINT32_MAX)};
    }
    traffic.arrivals(from, end, pps, [&](double time) {
      Datagram& client = clients[traffic.between(0, count - 1)];
      client.time = time;
      shape(client);
      traffic.add(client);
    });
  }

  void add_random_udp(bool over_subnet) {
    add_flood([&](Datagram& packet) {
      if (over_subnet) packet.host = traffic.between(0, 255);
      packet.length = traffic.between(8, 1480);
    });
  }

  size_t lost_at(uint16_t port) const { return result.lost_by_port.count(port); }
};

TEST_F(Services, ANewGameLosesNothing) {
  add_clients(250, start, 5000, [&](Datagram& packet) {
    packet.dst_port = 27015;
    packet.length = traffic.between(60, 150);
    packet.sequence = traffic.between(0, UINT32_MAX);
  });
  expect_only_an_alert();
}

TEST_F(Services, ANewOneWithManySlowClientsLosesNothing) {
  add_clients(5000, start, 5000, [&](Datagram& packet) {
    packet.dst_port = 4433;
    packet.length = traffic.chance(0.5) ? 1358 : traffic.between(30, 90);
  });
  expect_only_an_alert();
}

TEST_F(Services, NewCallsOfOneLengthAtManyPortsLoseNothing) {
  add_clients(100, start, 5000, [](Datagram& packet) {
    packet.dst_port = 10'000 + packet.source % 5000 * 2;
    packet.length = 180;
    packet.sequence += 0x10000;
  });
  expect_only_an_alert();
}

TEST_F(Services, ANewTunnelLosesNothing) {
  add_clients(1, start, 6000, [](Datagram& packet) {
    packet.src_port = packet.dst_port = 51820;
    packet.length = 1460;
    ++packet.sequence;
  });
  expect_only_an_alert();
}

TEST_F(Services, BotsThatKeepTheirSocketsAreStillAFlood) {
  for (const unsigned longest : {500, 1400}) {
    add_flood(
        [&](Datagram& packet) {
          packet.source = traffic.between(1, 100);
          packet.src_port = 2000 + packet.source * 97;
          packet.ttl = 40 + packet.source % 20;
          packet.dst_port = 7000 + longest;
          packet.length = traffic.between(500, longest);
        },
        2500);
  }
  expect_stopped(2);
}

TEST_F(Services, AFloodAtANewServiceIsStoppedAndItsClientsAreSpared) {
  add_clients(100, start, 2000, [&](Datagram& packet) {
    packet.dst_port = 27015;
    packet.length = traffic.between(60, 150);
  });
  add_flood([](Datagram& packet) {
    packet.dst_port = 27015;
    packet.length = 1200;
  });
  expect_stopped(1);
  EXPECT_EQ(lost_at(27015), 0);
}

TEST_F(Services, SmallOnesAreSparedByARuleForRandomPorts) {
  add_clients(30, 0, 0.8, [&](Datagram& packet) {
    packet.dst_port = 51820;
    packet.length = traffic.between(40, 1460);
  });
  add_random_udp(false);
  expect_stopped(1);
  EXPECT_EQ(lost_at(51820), 0);
}

TEST_F(Services, AQuietAddressIsSparedByARuleForItsSubnet) {
  add_clients(30, 0, 1, [&](Datagram& packet) {
    packet.host = kIdleHost;
    packet.dst_port = 5060;
    packet.length = traffic.between(400, 900);
  });
  add_random_udp(true);
  expect_stopped(1, "203.0.113.0/24");
  EXPECT_EQ(lost_at(5060), 0);
}

TEST_F(Services, ThePeerOfASmallOneIsSparedInAFloodAtItsPort) {
  add_clients(1, 0, 1, [&](Datagram& packet) {
    packet.dst_port = 51820;
    packet.length = traffic.between(40, 1460);
  });
  add_flood([&](Datagram& packet) {
    packet.dst_port = 51820;
    packet.length = traffic.between(8, 1480);
  });
  expect_stopped(1);
  EXPECT_EQ(lost_at(51820), 0);
}

TEST_F(Services, JunkThatIsDroppedDoesNotShieldAFloodOfItsKind) {
  traffic.arrivals(0, end, 500, [&](double time) {
    traffic.add({.time = time, .source = 7, .length = 700, .src_port = 4000, .dst_port = 4000});
  });
  add_flood([](Datagram& packet) {
    packet.src_port = packet.dst_port = 4000;
    packet.ttl = 57;
    packet.tos = 0;
    packet.dont_fragment = false;
    packet.length = 700;
  });
  replay("mitigate: auto",
         "stages: [{name: junk, rules: [{match: {src_ip: 198.18.0.7}, verdict: drop}]}, {name: auto}]");
  EXPECT_GE(result.dropped.at(0), 0.99);
}

}  // namespace
}  // namespace weir::test
