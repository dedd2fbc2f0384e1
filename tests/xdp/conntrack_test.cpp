// XDP must leave alone what a worker would have translated.
#include "tests/xdp/tier_rig.h"

namespace weir::test {
namespace {

using TierAndNat = TierTest;

TEST_F(TierAndNat, OnlyStagesBeforeTrackingDropEarly) {
  TierRig rig;
  rig.load(R"(
default: drop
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
  EXPECT_EQ(rig.where("filter", "public"), "connections are tracked from stage 'nat' on");
  rig.remove("nat", "out");
  rig.settle();
  EXPECT_EQ(rig.send(answer), "early");
  rig.expect_equal_counters();
}

}  // namespace
}  // namespace weir::test
