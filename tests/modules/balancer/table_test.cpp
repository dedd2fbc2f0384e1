// Maglev's table, and the flow table in front of it.
#include <random>
#include <thread>

#include "tests/modules/balancer/rig.h"

namespace weir::test {
namespace {

using balance::Maglev;
using balance::Share;
using testing::Each;
using testing::Ne;

std::vector<Share> numbered_shares(unsigned count, unsigned most_weight) {
  std::vector<Share> shares;
  for (unsigned i = 0; i < count; ++i) shares.push_back({backend_address(i + 1), i % most_weight + 1});
  return shares;
}

TEST(Maglev, SlotsFollowTheWeights) {
  for (const auto& [count, most_weight] : {std::pair(1U, 1U), {3, 3}, {10, 10}, {1000, 1}}) {
    const std::vector<Share> shares = numbered_shares(count, most_weight);
    const Maglev table(shares, 65537);
    double total = 0;
    for (const Share& share : shares) total += share.weight;
    std::vector<unsigned> slots(count);
    for (const uint16_t slot : table.slots()) ++slots.at(slot);
    for (unsigned i = 0; i < count; ++i) {
      EXPECT_NEAR(slots[i] / (65537 * shares[i].weight / total), 1, 0.02) << count;
      EXPECT_EQ(slots[i], table.slots_of(i));
    }
  }
}

TEST(Maglev, RemovingOneOfTenMovesUnderOnePercentOfTheOthers) {
  for (const unsigned most_weight : {1, 4}) {
    const std::vector<Share> ten = numbered_shares(10, most_weight);
    const Maglev before(ten, 65537);
    for (unsigned gone = 0; gone < 10; ++gone) {
      std::vector<Share> nine = ten;
      nine.erase(nine.begin() + gone);
      const Maglev after(nine, 65537);
      double moved = 0;
      const uint16_t* next = after.slots().data();
      for (const uint16_t was : before.slots()) {
        const unsigned is = *next++;
        moved += was != gone && was != is + (is >= gone ? 1 : 0) ? 1 : 0;
      }
      EXPECT_LT(moved / (65537 - before.slots_of(gone)), 0.01) << gone;
    }
  }
}

TEST(Maglev, LoadIsWithinTwoPercentOfTheWeights) {
  const Balancing rig(balancing(kIpip + "table_size: 65537, backends: [198.51.100.1, {address: 198.51.100.2, "
                                        "weight: 2}, {address: 198.51.100.3, weight: 3}]"));
  constexpr unsigned kFlows = 120'000;
  double load[4] = {};
  for (uint32_t n = 0; n < kFlows; ++n) {
    const balance::FlowQuery flow{
        6, {.words = {0x0a000000 + n / 1000}}, static_cast<uint16_t>(n % 1000), {.words = {0xcb00710a}}, 443};
    ++load[rig.balancer.which("web", flow).backend.value().words[0] & 3];
  }
  for (unsigned weight = 1; weight <= 3; ++weight)
    EXPECT_NEAR(load[weight] / (kFlows * weight / 6.0), 1, 0.02);
}

TEST(Maglev, TheTableDependsOnlyOnTheBackendsAndTheKey) {
  Balancing one(balancing(kIpip + kThree));
  Balancing other(balancing(kIpip + "backends: [198.51.100.3, 198.51.100.1, 198.51.100.2]"));
  Balancing grown(balancing(kIpip + "backends: [198.51.100.9, 198.51.100.3, 198.51.100.2]"));
  Balancing keyed(balancing(kIpip + kThree, "flows: 4096, key: secret"));
  EXPECT_NE(grown.report().fingerprint, one.report().fingerprint);
  grown.balancer.add_backend("web", {.address = backend_address(1)});
  grown.balancer.remove_backend("web", backend_address(9));
  const std::vector<unsigned> picks = one.send_flows(200);
  for (Balancing* same : {&other, &grown}) {
    EXPECT_EQ(same->report().fingerprint, one.report().fingerprint);
    EXPECT_EQ(same->send_flows(200), picks);
  }
  EXPECT_NE(keyed.send_flows(200), picks);

  // A fleet is upgraded machine by machine, so these may never change.
  EXPECT_EQ(one.report().fingerprint + ' ' + keyed.report().fingerprint, "abb2591527ae2800 33079fa2a5f1cc1b");
  std::string ipv6_picks;
  for (uint16_t port = 1; port <= 20; ++port)
    ipv6_picks += std::to_string(keyed.send(ethernet(ipv6(udp(port, 443)))));
  EXPECT_EQ(ipv6_picks, "21222122211233213231");
}

TEST(Flows, StayWhenBackendsWeightsOrTheKeyChange) {
  Balancing rig(balancing(kIpip + kThree));
  const std::vector<unsigned> before = rig.send_flows(200, kSyn);
  rig.balancer.add_backend("web", {.address = backend_address(4), .weight = 5});
  rig.balancer.set_weight("web", backend_address(2), 0);
  rig.reload(balancing("source: 192.0.2.99, table_size: 251, " + kThree, "flows: 4096, key: new"));
  EXPECT_EQ(rig.send_flows(200), before);
  EXPECT_THAT(rig.send_flows(200, kSyn, 5000), testing::AllOf(testing::Contains(4), Each(Ne(2))));
  const balance::BackendReport second = rig.report().backends[1];
  const uint64_t its_flows = std::count(before.begin(), before.end(), 2);
  EXPECT_EQ(second.flows, its_flows);
  EXPECT_EQ(second.sent, (Traffic{2 * its_flows, 2 * its_flows * 54}));
}

TEST(Flows, DrainingKeepsThemAndRemovalMovesThem) {
  Balancing rig(balancing(kIpip + kThree));
  const std::vector<unsigned> before = rig.send_flows(100);
  rig.balancer.set_drain("web", backend_address(1), true);
  rig.balancer.remove_backend("web", backend_address(2));
  std::vector<unsigned> expected = before;
  std::replace(expected.begin(), expected.end(), 2, 3);
  EXPECT_EQ(rig.send_flows(100), expected);
  EXPECT_THAT(rig.send_flows(50, kSyn, 5000), Each(3));

  // A client goes on receiving after its FIN, but a new connection on the same ports starts afresh.
  EXPECT_EQ(rig.send_flows(100, kFin), expected);
  EXPECT_EQ(rig.send_flows(100), expected);
  EXPECT_THAT(rig.send_flows(100, kSyn), Each(3));
  EXPECT_EQ(rig.balancer.count_flows("web", backend_address(1)), 0);
}

TEST(Flows, ANewBackendDoesNotInheritThoseOfOneThatIsGone) {
  Balancing rig(balancing(kIpip + "backends: [198.51.100.1]"));
  rig.send_flows(20);
  rig.balancer.remove_backend("web", backend_address(1));
  rig.policy.maintain();
  rig.report();
  rig.balancer.add_backend("web", {.address = backend_address(2)});
  EXPECT_EQ(rig.report().backends.at(0).flows, 0);
}

TEST(Flows, ExpireByTheirState) {
  Balancing rig(balancing(kIpip + "backends: [198.51.100.1], tcp_timeout: 100s, udp_timeout: 30s"));
  const uint64_t start = rig.now = 65'500 * kSecond;  // the table's clock is about to wrap
  for (const Bytes& frame :
       {from_client(1, kSyn), from_client(1, kSyn), from_client(2), from_client(2, kFin),
        from_client(3, kSyn), from_client(3), ethernet(ipv4(udp(4, 443))), ethernet(ipv6(udp(5, 443)))})
    rig.send(frame);
  for (const auto& [seconds, flows] : {std::pair(5U, 5U), {6, 3}, {30, 3}, {31, 1}, {100, 1}, {101, 0}}) {
    rig.now = start + seconds * kSecond;
    rig.send(ethernet(ipv4(icmp(8))));
    EXPECT_EQ(rig.balancer.count_flows("web", backend_address(1)), flows) << seconds;
  }
}

TEST(Flows, AFloodDisplacesNoEstablishedOneAndFallsBackOnTheHash) {
  Balancing rig(balancing(kIpip + kThree, "flows: 8"));
  const std::vector<unsigned> established = rig.send_flows(6, kSyn);
  rig.send_flows(6);
  const std::string others = kIpip + "backends: [198.51.100.7, 198.51.100.8]";
  for (const unsigned old : {1, 2, 3}) rig.balancer.set_drain("web", backend_address(old), true);
  for (const unsigned next : {7, 8}) rig.balancer.add_backend("web", {.address = backend_address(next)});
  const std::vector<unsigned> by_hash = Balancing(balancing(others)).send_flows(500, kSyn, 5000);
  EXPECT_EQ(rig.send_flows(500, kSyn, 5000), by_hash);
  EXPECT_EQ(rig.report().untracked, 0);

  for (const uint16_t port : {1, 1, 2, 2}) rig.send(from_client(port));
  EXPECT_EQ(rig.send_flows(500, kAck, 5000), by_hash);
  EXPECT_EQ(rig.report().untracked, 500);
  EXPECT_EQ(rig.send_flows(6), established);
}

TEST(Flows, NoneMovesOrIsLostWhileTablesAreRebuilt) {
  Balancing rig(balancing(kIpip + "table_size: 251, " + kThree, "flows: 65536"));
  const std::vector<unsigned> before = rig.send_flows(32);
  std::atomic<unsigned> laps = 0;
  const std::jthread traffic([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++laps) EXPECT_EQ(rig.send_flows(32), before);
  });
  for (unsigned change = 0; change < 100 || laps < 20; ++change) {
    rig.balancer.add_backend("web", {.address = backend_address(9), .weight = 10});
    rig.balancer.set_drain("web", backend_address(1), change % 2 == 0);
    rig.balancer.remove_backend("web", backend_address(9));
    rig.policy.maintain();
  }
}

}  // namespace
}  // namespace weir::test
