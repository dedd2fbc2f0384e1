// What XDP decides still shows in the sample stream.
#include "tests/support/stream_log.h"
#include "tests/xdp/tier_rig.h"

namespace weir::test {
namespace {

using testing::Pair;

class XdpStream : public TierTest {
 protected:
  void start(const std::string& rules) {
    rig.emplace(TierRigOptions{.flows = kEagerFlows});
    log.emplace(rig->policy.part<SampleStream>());
    rig->load(rules);
    rig->policy.maintain();
  }
  std::map<std::string, double> taken() {
    rig->policy.maintain();
    return std::exchange(log->packets, {});
  }

  std::optional<TierRig> rig;
  std::optional<StreamLog> log;
};

TEST_F(XdpStream, HasListsRulesAndFlowsAndLeavesThemInXdp) {
  start(R"(default: drop
flow_offload: all
host: [{src_ip: 192.0.2.9}]
stages:
- name: edge
  rules:
  - {name: ban, match: {src_ip: [192.0.2.1, "2001:db8::1"]}, verdict: drop}
  - {name: web, match: {dst_port: 80}, verdict: pass}
  - {name: out, match: {dst_port: 81}, actions: [{set: {src_ip: 10.0.0.1}}], verdict: {forward: lan}})");
  const Bytes flow = datagram_from("192.0.2.4", 1, 81);
  EXPECT_EQ(rig->send(flow), "forward");
  rig->learn();
  EXPECT_THAT(taken(), testing::ElementsAre(Pair("192.0.2.4 forward 1 edge/out 42", 1)));

  const std::chrono::nanoseconds before = rig->policy.part<SampleStream>().now();
  EXPECT_EQ(rig->send(flow), "flow forward");
  for (const char* source : {"192.0.2.1", "2001:db8::1", "192.0.2.2"})
    EXPECT_EQ(rig->send(datagram_from(source)), "early");
  EXPECT_TRUE(rig->passes_early(datagram_from("192.0.2.3", 1, 80)));
  EXPECT_EQ(rig->send(datagram_from("192.0.2.9")), "host");
  rig->remove("edge", "ban");
  EXPECT_THAT(taken(), testing::UnorderedElementsAre(Pair("192.0.2.4 forward 1 edge/out 42 xdp", 1),
                                                     Pair("192.0.2.1 drop edge/ban 42 xdp", 1),
                                                     Pair("2001:db8::1 drop edge/ban 62 xdp", 1),
                                                     Pair("192.0.2.2 drop / 42 xdp", 1),
                                                     Pair("192.0.2.3 pass edge/web 42 xdp", 1)));
  EXPECT_GT(log->latest, before - std::chrono::milliseconds(1));
  EXPECT_LT(log->latest, rig->policy.part<SampleStream>().now() + std::chrono::milliseconds(1));
}

TEST_F(XdpStream, AFloodIsBoundedWithoutTheWriterAndHidesNoRareDrop) {
  start("stages: [{name: edge, rules: [{name: ban, match: {src_ip: 192.0.2.0/24}, verdict: drop}]}]");
  for (int round = 0; round < 10; ++round) {
    rig->flood(datagram_from("192.0.2.1"), 100'000);
    EXPECT_TRUE(rig->drops_early(datagram_from("192.0.2.2")));
  }
  EXPECT_THAT(taken(),
              testing::ElementsAre(Pair("192.0.2.1 drop edge/ban 42 xdp", testing::DoubleNear(1e6, 1024)),
                                   Pair("192.0.2.2 drop edge/ban 42 xdp", 10)));
  EXPECT_LT(log->samples, 6500);
  EXPECT_EQ(rig->policy.part<SampleStream>().lost(), 0);
}

}  // namespace
}  // namespace weir::test
