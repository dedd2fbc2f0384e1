// What RFC 4787, 5382, 5508 and 7857 ask of a NAT, under the default settings.
#include <barrier>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "tests/modules/conntrack/gateway.h"

namespace weir::test {
namespace {

const std::string kPublic = "192.0.2.254";
const std::string kAlice = "10.0.0.2", kBob = "10.0.0.3";
const std::string kFirstServer = "198.51.100.1", kSecondServer = "198.51.100.2";

std::string translating(const std::string& to = kPublic, const std::string& settings = "{}") {
  return tracking(
      "{match: {ct_state: [established, related]}, verdict: tx}, {match: {src_ip: 10.0.0.0/8}, "
      "actions: [{snat: " +
          to + "}], verdict: tx}, {verdict: drop}",
      settings);
}

Layer ping(bool request, uint16_t identifier) {
  Layer layer = icmp(request ? 8 : 0);
  layer.bytes.replace(4, 2, big_endian(identifier, 2));
  return layer;
}

Layer port_unreachable(const Layer& quoted) {
  Layer layer = icmp(3, 3);
  layer.bytes += quoted.bytes;
  return layer;
}

// Opens a connection, closes it, and returns its outside port.
uint16_t visit_server(Gateway& gateway, const std::string& client, uint16_t port) {
  if (gateway.send(client, kFirstServer, segment(port, 80, kSyn)) != "new") return 0;
  const uint16_t outside = gateway.source_port();
  for (const uint16_t flags : {kSyn | kAck, kFin | kAck}) {
    EXPECT_EQ(gateway.send(kFirstServer, kPublic, segment(80, outside, flags)), "est+rpl");
    EXPECT_EQ(gateway.send(client, kFirstServer, segment(port, 80, flags & ~kSyn)), "est");
  }
  return outside;
}

TEST(Mapping, ASocketHasOnePortForAllDestinationsAndHasItAlone) {
  for (const std::string& range : {kPublic, "{ip: " + kPublic + ", port: 20000-29999}"}) {
    for (const int protocol : {IPPROTO_UDP, IPPROTO_TCP, IPPROTO_ICMP}) {
      Gateway gateway(translating(range));
      std::map<unsigned, uint16_t> ports;
      std::set<uint16_t> distinct;
      std::mt19937 random(protocol);
      for (uint16_t server = 1; server < 250; ++server) {
        const unsigned client = random() % 30;
        const Layer inner = protocol == IPPROTO_UDP   ? udp(4000, server)
                            : protocol == IPPROTO_TCP ? segment(4000, server, kSyn)
                                                      : ping(true, 4000);
        ASSERT_EQ(
            gateway.send("10.0.0." + std::to_string(client), "198.51.100." + std::to_string(server), inner),
            "new");
        const uint16_t port = load_be16(gateway.out.data() + (protocol == IPPROTO_ICMP ? 38 : 34));
        ASSERT_EQ(ports.emplace(client, port).first->second, port) << range << " " << protocol;
        distinct.insert(port);
      }
      EXPECT_EQ(distinct.size(), ports.size());
    }
  }
}

TEST(Mapping, LastsAsLongAsAnyOfItsConnectionsEvenThroughAResize) {
  Gateway gateway(translating());
  const auto port_after = [&](unsigned seconds, const std::string& client, uint16_t server_port) {
    gateway.nanoseconds += seconds * kSecond;
    gateway.send(arp(1));
    gateway.connections().expire_all();
    EXPECT_EQ(gateway.send(client, kFirstServer, udp(4000, server_port)), "new");
    return gateway.source_port();
  };
  EXPECT_EQ(port_after(0, kAlice, 1), 4000);
  const uint16_t bobs = port_after(0, kBob, 2);
  EXPECT_NE(bobs, 4000);
  EXPECT_EQ(port_after(100, kBob, 3), bobs);
  gateway.reload(translating(kPublic, "{size: 100}"));
  EXPECT_EQ(port_after(100, kBob, 4), bobs);
  EXPECT_EQ(port_after(121, kBob, 5), 4000);
}

TEST(Mapping, WorkersThatRaceAgreeOnEachSocketsPort) {
  constexpr unsigned kWorkers = 3, kRounds = 400, kClients = 4;
  Gateway gateway(translating(), kWorkers);
  std::vector<uint16_t> ports[kWorkers];
  std::barrier together(kWorkers);
  {
    std::vector<std::jthread> threads;
    for (unsigned worker = 0; worker < kWorkers; ++worker) {
      threads.emplace_back([&, worker] {
        Feeder feeder(gateway.policy, worker);
        for (uint16_t round = 0; round < kRounds; ++round) {
          for (unsigned client = 0; client < kClients; ++client)
            feeder.add(ethernet(
                ip_packet("10.0.0." + std::to_string(client), kFirstServer, udp(2000 + round, 1 + worker))));
          together.arrive_and_wait();
          const Burst& burst = feeder.send();
          for (unsigned i = 0; i < kClients; ++i)
            ports[worker].push_back(burst.verdict[i] == Verdict::Tx ? load_be16(burst.data[i] + 34) : 0);
        }
      });
    }
  }
  EXPECT_EQ(ports[1], ports[0]);
  EXPECT_EQ(ports[2], ports[0]);
  EXPECT_EQ(std::set(ports[0].begin(), ports[0].end()).size(), kRounds * kClients);
}

TEST(Mapping, OneBurstAgreesWithItselfEvenInATunnel) {
  Gateway gateway(
      tracking("{verdict: tx, actions: [{snat: 192.0.2.254}, {push_ipip: {src_ip: 203.0.113.1, dst_ip: "
               "203.0.113.2}}]}"));
  for (uint16_t n = 0; n < 6; ++n)
    gateway.feeder.add(ethernet(ip_packet(n % 2 == 0 ? kAlice : kBob, kFirstServer, udp(4000, 1 + n))), 0);
  const Burst& burst = gateway.feeder.send();
  ASSERT_EQ(burst.with_verdict(Verdict::Tx), burst.all());
  const auto port = [&](unsigned i) { return load_be16(burst.data[i] + 54); };
  EXPECT_NE(port(0), port(1));
  for (unsigned i = 2; i < 6; ++i) EXPECT_EQ(port(i), port(i % 2));
}

TEST(Mapping, AClientKeepsToOneAddressAndSharesPortsOnlyWhenNoneIsFree) {
  Gateway gateway(translating("{ip: 192.0.2.8-192.0.2.15, port: 100-103}"));
  std::set<Bytes> addresses;
  std::set<uint16_t> ports;
  for (uint16_t n = 1; n <= 12; ++n) {
    ASSERT_EQ(gateway.send(kAlice, kFirstServer, udp(n, n)), "new");
    addresses.insert(gateway.out.substr(26, 4));
    ports.insert(gateway.source_port());
    EXPECT_EQ(ports.size(), std::min<size_t>(n, 4));
  }
  EXPECT_EQ(addresses.size(), 1);
}

TEST(Mapping, OnlyThoseThatASocketHasSentToGetIn) {
  Gateway gateway(translating());
  gateway.send(kAlice, kFirstServer, udp(4000, 7));
  EXPECT_EQ(gateway.send(kSecondServer, kPublic, udp(7, 4000)), "drop");
  EXPECT_EQ(gateway.send(kFirstServer, kPublic, udp(8, 4000)), "drop");
  EXPECT_EQ(gateway.send(kFirstServer, kPublic, udp(7, 4000)), "est+rpl");
}

TEST(Mapping, NobodyGetsAPortWhileItsServerIsInTimeWait) {
  for (const unsigned seconds : {34, 239}) {
    Gateway gateway(translating());
    EXPECT_EQ(visit_server(gateway, kAlice, 4000), 4000);
    gateway.nanoseconds += seconds * kSecond;
    EXPECT_THAT(visit_server(gateway, kBob, 4000), testing::AllOf(testing::Ne(4000), testing::Ne(0)));
  }
  Gateway scarce(translating("{ip: " + kPublic + ", port: 7}"));
  EXPECT_EQ(visit_server(scarce, kAlice, 4000), 7);
  scarce.nanoseconds += 59 * kSecond;
  EXPECT_EQ(visit_server(scarce, kBob, 4000), 0);
  scarce.nanoseconds += 2 * kSecond;
  EXPECT_EQ(visit_server(scarce, kBob, 4000), 7);
}

// For longer than any time-out of UDP. With 4,000 ports, answered questions must give up theirs early.
TEST(Mapping, FiveHundredQueriesASecondLoseNone) {
  for (const auto& [range, seconds] :
       {std::pair(kPublic, 310U), {"{ip: " + kPublic + ", port: 20000-23999}", 20U}}) {
    Gateway gateway(translating(range));
    Bytes query = ethernet(ip_packet(kAlice, kFirstServer, udp(0, 53)));
    Bytes answer = ethernet(ip_packet(kFirstServer, kPublic, udp(53, 0)));
    constexpr unsigned kInTick = 50;
    for (uint32_t n = 0; n < 500 * seconds; n += kInTick) {
      const uint64_t now = n * kSecond / 500;
      gateway.policy.part<conntrack::Tracking>().replay_reached(std::chrono::nanoseconds(now));
      for (unsigned i = 0; i < kInTick; ++i) {
        query[29] = static_cast<char>((n + i) % 200);
        store_be16(query.data() + 34, 32768 + (n + i) * 7919 % 28231);
        gateway.feeder.add(query, now);
      }
      const Burst& asked = gateway.feeder.send();
      ASSERT_EQ(asked.with_verdict(Verdict::Tx), asked.all()) << n;
      uint16_t ports[kInTick];
      for (unsigned i = 0; i < kInTick; ++i) ports[i] = load_be16(asked.data[i] + 34);
      for (const uint16_t port : ports) {
        store_be16(answer.data() + 36, port);
        gateway.feeder.add(answer, now);
      }
      const Burst& answered = gateway.feeder.send();
      ASSERT_EQ(answered.with_verdict(Verdict::Tx), answered.all()) << n;
      for (unsigned i = 0; i < kInTick; ++i) ASSERT_EQ(answered.data[i][33], (n + i) % 200);
    }
    EXPECT_LT(gateway.figures().connections, 500 * 33);
  }
}

TEST(Mapping, TimeOutsAreAsLongAsTheRfcsAsk) {
  struct Case {
    std::vector<Layer> packets;  // out, in, out and so on
    Layer late;
    unsigned seconds;
  };
  const Layer syn = segment(9, 80, kSyn), answer = segment(80, 9, kSyn | kAck), ack = segment(80, 9, kAck);
  const Case cases[] = {{{udp(9, 7)}, udp(7, 9), 120},
                        {{udp(9, 7), udp(7, 9)}, udp(7, 9), 300},
                        {{udp(9, 53), udp(53, 9), udp(9, 53)}, udp(53, 9), 30},
                        {{udp(9, 123)}, udp(123, 9), 30},
                        {{ping(true, 9), ping(false, 9)}, ping(false, 9), 60},
                        {{syn}, answer, 240},
                        {{syn, answer, segment(9, 80, kAck)}, ack, 86400},
                        {{syn, answer, segment(9, 80, kFin | kAck)}, ack, 240},
                        {{syn, answer, segment(9, 80, kRst)}, ack, 240}};
  for (const Case& each : cases) {
    for (const bool too_late : {false, true}) {
      Gateway gateway(translating(kPublic, "{size: 8}"));
      for (size_t n = 0; n < each.packets.size(); ++n)
        n % 2 == 0 ? gateway.send(kAlice, kFirstServer, each.packets[n])
                   : gateway.send(kFirstServer, kPublic, each.packets[n]);
      gateway.nanoseconds += (each.seconds + (too_late ? 1 : 0)) * kSecond;
      EXPECT_EQ(gateway.send(kFirstServer, kPublic, each.late), too_late ? "drop" : "est+rpl")
          << &each - cases;
    }
  }
}

TEST(Mapping, AnErrorNeitherEndsNorProlongsAConnectionAndMustBeWhole) {
  Gateway gateway(translating());
  gateway.send(kAlice, kFirstServer, udp(9, 7));
  const Layer sent = ip_packet(kPublic, kFirstServer, udp(9, 7));
  const Layer error = ip_packet(kSecondServer, kPublic, port_unreachable(sent));
  Layer damaged = error, damaged_quote = sent;
  damaged.bytes[22] ^= 1;
  damaged_quote.bytes[10] ^= 1;
  EXPECT_EQ(gateway.send(damaged), "drop");
  EXPECT_EQ(gateway.send(kSecondServer, kPublic, port_unreachable(damaged_quote)), "drop");
  for (const char* state : {"rel+rpl", "rel+rpl", "drop"}) {
    gateway.nanoseconds += 50 * kSecond;
    EXPECT_EQ(gateway.send(error), state);
  }
}

TEST(Mapping, BothEndsMayOpenAtOnce) {
  Gateway gateway(translating());
  EXPECT_EQ(gateway.send(kFirstServer, kPublic, segment(7, 9, kSyn, Numbers{7000})), "drop");
  EXPECT_EQ(gateway.send(kAlice, kFirstServer, segment(9, 7, kSyn, Numbers{900})), "new");
  EXPECT_EQ(gateway.send(kFirstServer, kPublic, segment(7, 9, kSyn, Numbers{7000})), "est+rpl");
  EXPECT_EQ(gateway.send(kAlice, kFirstServer, segment(9, 7, kSyn | kAck, {900, 7001})), "est");
  EXPECT_EQ(gateway.send(kFirstServer, kPublic, segment(7, 9, kSyn | kAck, {7000, 901})), "est+rpl");
  gateway.nanoseconds += 7500 * kSecond;
  EXPECT_EQ(gateway.send(kFirstServer, kPublic, segment(7, 9, kAck, {7001, 901, 1000, 100})), "est+rpl");
}

TEST(Hairpin, InsideHostsReachEachOthersMappingsFromTheirOwn) {
  Gateway gateway(translating("{ip: " + kPublic + ", port: 20000-29999}"));
  gateway.send(kAlice, kFirstServer, udp(4000, 3478));
  const uint16_t alices = gateway.source_port();
  gateway.send(kBob, kFirstServer, udp(5000, 3478));
  const uint16_t bobs = gateway.source_port();
  const Layer sent = ip_packet(kAlice, kPublic, udp(4000, bobs));
  const Layer turned = ip_packet(kPublic, kBob, udp(alices, 5000));
  for (int copy = 0; copy < 2; ++copy) {
    EXPECT_EQ(gateway.send(sent), "new");
    EXPECT_EQ(gateway.out, ethernet(turned));
  }
  EXPECT_EQ(gateway.send(kBob, kPublic, port_unreachable(turned)), "rel+rpl");
  EXPECT_EQ(gateway.out, ethernet(ip_packet(kPublic, kAlice, port_unreachable(sent))));
  EXPECT_EQ(gateway.send(kBob, kPublic, udp(5000, alices)), "est+rpl");
  EXPECT_EQ(gateway.out, ethernet(ip_packet(kPublic, kAlice, udp(bobs, 4000))));
  gateway.send(kAlice, kPublic, udp(4000, alices));
  EXPECT_EQ(gateway.out, ethernet(ip_packet(kPublic, kAlice, udp(alices, 4000))));
}

TEST(Hairpin, AHostOnAnotherPortGetsInOnlyOnceItIsSentTo) {
  Gateway gateway(tracking("{match: {ct_state: new}, actions: [{snat: 192.0.2.254}], verdict: next}") +
                  "- {name: out, rules: [{match: {dst_ip: 10.0.0.3}, verdict: {forward: lan}}, {verdict: "
                  "{forward: wan}}]}");
  gateway.feeder.arrive_on(1);
  gateway.send(kBob, kFirstServer, udp(5000, 3478));
  gateway.feeder.arrive_on(0);
  for (int copy = 0; copy < 2; ++copy) EXPECT_EQ(gateway.send(kAlice, kPublic, udp(4000, 5000)), "drop");
  EXPECT_EQ(gateway.dropped_for(DropCause::NatFiltered), 2);
  gateway.feeder.arrive_on(1);
  EXPECT_EQ(gateway.send(kBob, kPublic, udp(5000, 4000)), "est+rpl");
  gateway.feeder.arrive_on(0);
  EXPECT_EQ(gateway.send(kAlice, kPublic, udp(4000, 5000)), "est");
  EXPECT_EQ(gateway.out, ethernet(ip_packet(kPublic, kBob, udp(4000, 5000))));
}

TEST(Hairpin, ARuleThatSendsEverythingOutShowsNoInsideAddress) {
  Gateway gateway(tracking("{actions: [{snat: 192.0.2.254}], verdict: {forward: wan}}"));
  gateway.feeder.arrive_on(1);
  gateway.send(kBob, kFirstServer, udp(5000, 3478));
  EXPECT_EQ(gateway.send(kAlice, kPublic, udp(4000, 5000)), "drop");
  EXPECT_EQ(gateway.figures().connections, 1);
}

TEST(Tracking, AFullTableGivesUpWhatIsSpentAndKeepsWhatGoesOn) {
  Gateway gateway(translating(kPublic, "{size: 8, budget: 8}"));
  gateway.send(kBob, kFirstServer, udp(1, 7));
  gateway.send(kFirstServer, kPublic, udp(7, 1));
  gateway.send(kBob, kFirstServer, udp(1, 7));
  for (uint16_t port = 2; port < 50; port += 2, gateway.nanoseconds += 2 * kSecond) {
    EXPECT_EQ(visit_server(gateway, kAlice, port), port);
    EXPECT_EQ(gateway.send(kAlice, kFirstServer, udp(port, 7)), "new");
    EXPECT_EQ(gateway.send(kFirstServer, kPublic, udp(7, port)), "est+rpl");
  }
  EXPECT_EQ(gateway.send(kFirstServer, kPublic, udp(7, 1)), "est+rpl");
}

}  // namespace
}  // namespace weir::test
