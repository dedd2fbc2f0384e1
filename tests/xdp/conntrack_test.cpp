// XDP must leave alone what a worker would have translated.
#include <random>

#include "tests/xdp/tier_rig.h"

namespace weir::test {
namespace {

using TierAndNat = TierTest;

TEST_F(TierAndNat, OnlyStagesBeforeTrackingDropEarly) {
  TierRig rig;
  rig.load(R"(
default: drop
conntrack: {commit: explicit}
stages:
  - {name: edge, rules: [{name: ban, match: {src_ip: 203.0.113.1}, verdict: drop}]}
  - {name: nat, rules: []}
  - {name: filter, rules: [{name: public, match: {dst_ip: 192.0.2.254}, verdict: drop},
                           {name: inside, match: {dst_ip: 10.0.0.2}, verdict: tx}]})");
  const Bytes answer = ethernet(ipv4(udp(9, 1024), {.src = "198.51.100.1", .dst = "192.0.2.254"}));
  EXPECT_EQ(rig.send(answer), "early");
  rig.put("nat", "{name: out, match: {src_ip: 10.0.0.2}, actions: [{snat: 192.0.2.254}], verdict: tx}");
  EXPECT_EQ(rig.send(datagram_from("10.0.0.2")), "tx");
  EXPECT_EQ(rig.send(answer), "tx");
  rig.settle();
  EXPECT_EQ(rig.send(answer), "tx");
  EXPECT_EQ(rig.send(datagram_from("203.0.113.1")), "early");
  EXPECT_EQ(rig.where("filter", "public"), "the workers track connections, from stage 'nat' on");
  rig.remove("nat", "out");
  rig.settle();
  EXPECT_EQ(rig.send(answer), "early");
  rig.expect_equal_counters();
}

TEST_F(TierAndNat, AMonitorThatGlancesKeepsFlowsWithTheWorkersAndHidesNoDropFromAHold) {
  TierRig rig({.flows = kEagerFlows});
  rig.load(R"(conntrack: {commit: explicit}
stages:
  - {name: far, mode: monitor, rules: [{name: known, match: {ct_state: established}, verdict: drop}]}
  - {name: edge, rules: [{name: listed, match: {src_ip: 192.0.2.66}, verdict: drop}]}
  - {name: nat, rules: [{match: {in_port: lan}, actions: [{snat: 192.0.2.254}], verdict: tx}]})");
  const Bytes listed = ethernet(ipv4(udp(1, 2), {.src = "192.0.2.66"}));
  for (int packet = 0; packet < 100; ++packet) {
    EXPECT_EQ(rig.send(listed), "drop");
    rig.learn();
  }
  rig.expect_equal_counters();
  EXPECT_FALSE(rig.is_held_open(listed, 0, OnExit::Hold));
  EXPECT_TRUE(rig.is_held_open(ethernet(ipv4(udp(1, 2))), 0, OnExit::Hold));
}

// Both directions of a few conversations, whole, in fragments and in a tunnel, while rules come and go.
TEST_F(TierAndNat, BothCachesAndEarlyDropAgreeWithAWorkerWhereFeaturesMeet) {
  const char* const stages[] = {"far", "edge", "trial", "wall", "route"};
  const char* const matches[] = {"{}",
                                 "{ct_state: new}",
                                 "{ct_state: established}",
                                 "{ct_state: +est+rpl}",
                                 "{mark: 1}",
                                 "{dst_port: 80}",
                                 "{ip_proto: ipip}",
                                 "{ip_flags: frag}",
                                 "{src_ip: 10.0.0.1}",
                                 "{dst_ip: 10.0.0.0/8}",
                                 "{in_port: lan, ip_proto: udp}"};
  const char* const ends[] = {"verdict: drop",
                              "verdict: pass",
                              "verdict: {forward: lan}",
                              "actions: [{mark: 1}], verdict: next",
                              "actions: [ct_commit, dec_ttl], verdict: next",
                              "actions: [{snat: 192.0.2.254}], verdict: next",
                              "actions: [{dnat: {port: 81}}], verdict: tx",
                              "actions: [{set: {dst_port: 81}}], verdict: next",
                              "actions: [pop_tunnel], verdict: next",
                              "actions: [{push_vlan: 5}, swap_mac], verdict: tx"};
  std::mt19937 random(3);
  const auto pick = [&](const auto& choices) { return std::string(choices[random() % std::size(choices)]); };
  TierRig rig({.flows = kEagerFlows});
  rig.load(
      "flow_cache: on\nflow_offload: all\nconntrack: {size: 4096}\nstages: [{name: far, mode: monitor}, "
      "{name: edge}, {name: trial, mode: monitor}, "
      "{name: wall, rules: [{name: invalid, match: {ct_state: invalid}, verdict: drop}]}, {name: route}]");
  std::string history;
  for (unsigned round = 0; round < 300 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const std::string stage = pick(stages);
    const std::string match = pick(matches);
    const std::string rule =
        "{name: r" + std::to_string(round % 2) + ", match: " + match + ", " + pick(ends) + "}";
    history += stage + ": " + rule + "\n";
    rig.put(stage, rule);
    if (round % 4 == 0) rig.settle();
    for (int packet = 0; packet < 80; ++packet) {
      const auto client = static_cast<uint16_t>(1024 + round / 3 + random() % 2);
      const bool reply = random() % 2 == 0;
      const uint16_t from = reply ? 80 : client;
      const uint16_t to = reply ? client : 80;
      const uint16_t flags = random() % 12 == 0 ? 0x11 : 0x10;
      Ipv4Header header{.src = "10.0.0." + std::to_string(client % 2), .dst = "198.51.100.1"};
      if (reply && random() % 4 == 0) header.src = "192.0.2.254";
      if (reply) std::swap(header.src, header.dst);
      if (random() % 10 == 0) header.fragment = random() % 2 == 0 ? 0x2000 : 8;
      Layer layer = ipv4(random() % 2 == 0 ? udp(from, to) : tcp(from, to, flags), header);
      // Overlaps would count as bad_fragment in a worker, and under the rule that drops them in XDP.
      layer.bytes.replace(4, 2, big_endian(round * 80 + packet, 2));
      if (random() % 10 == 0) layer = ipv4({IPPROTO_IPIP, layer.bytes});
      rig.send(ethernet(layer), reply ? 1 : 0);
      rig.learn();
    }
    rig.expect_equal_counters();
  }
  EXPECT_GT(rig.learn().traffic().packets, 500) << history;
}

}  // namespace
}  // namespace weir::test
