// What rules need to stand for routes: the action go_on, and a police that several share.
#include <fmt/core.h>

#include "tests/modules/rig/rig.h"

namespace weir::test {
namespace {

std::string going_on_rule(unsigned place, const std::string& verdict = "next") {
  return fmt::format("{{name: g{0}, match: {{mark: 0-{1}}}, actions: [{{go_on: {0}}}], verdict: {2}}}, ",
                     place, place - 1, verdict);
}

TEST(GoOn, ReachesTheRuleThatDropsBehindAnyNumber) {
  std::string rules;
  for (unsigned place = 1; place <= 100; ++place) rules += going_on_rule(place);
  InForce weir(two_ports("stages: [{name: s, rules: [" + rules + "{name: end, verdict: drop}]}]"));
  EXPECT_EQ(Feeder(weir.policy).send(frame_from("192.0.2.1")).first, "drop");
  EXPECT_EQ(weir.rule("s", "g64").traffic.packets, 1);
  EXPECT_EQ(weir.rule("s", "g65").traffic.packets, 0);
  EXPECT_EQ(weir.rule("s", "end").traffic.packets, 1);
  EXPECT_EQ(weir.policy.stage_traffic(0).packets, 1);
}

TEST(GoOn, RunsARuleOnceThatDoesNotLeaveItselfOut) {
  InForce weir(acting("{go_on: 1}"));
  EXPECT_EQ(Feeder(weir.policy).send(frame_from("192.0.2.1")).first, "pass");
  EXPECT_EQ(weir.rule("s", "r").traffic.packets, 1);
}

TEST(GoOn, OnlyCountsInAStageThatMonitors) {
  InForce weir(two_ports("stages: [{name: s, mode: monitor, rules: [" + going_on_rule(1, "tx") +
                         "{name: end, verdict: drop}]}]"));
  EXPECT_EQ(Feeder(weir.policy).send(frame_from("192.0.2.1")).first, "pass");
  EXPECT_EQ(weir.rule("s", "g1").traffic.packets, 1);
  EXPECT_EQ(weir.rule("s", "end").traffic.packets, 1);
}

TEST(GoOn, LaterStagesSeeWhatItsRulesWroteAlsoWithTheCache) {
  InForce weir(two_ports(R"(flow_cache: on
stages:
  - {name: a, rules: [{match: {ip_tos: 40}, verdict: pass}]}
  - {name: s, rules: [{match: {mark: 0}, actions: [{set: {dscp: 10}}, {go_on: 1}], verdict: next}, {match: {ip_tos: 40}, verdict: drop}]}
  - {name: t, rules: [{match: {ip_tos: 40}, verdict: tx}]})"));
  Feeder feeder(weir.policy);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(feeder.send(frame_from("192.0.2.1")).first, "tx");
}

TEST(GoOn, IsRefusedWhereALaterRuleCouldNotFollow) {
  for (const std::string rule :
       {"actions: [{go_on: 1}], verdict: drop", "actions: [{go_on: 1}], verdict: {forward: [wan, lan]}",
        "actions: [pop_tunnel, {go_on: 1}], verdict: next", "actions: [{go_on: 0}], verdict: next"})
    EXPECT_THROW(InForce(two_ports("stages: [{name: s, rules: [{" + rule + "}]}]")), InputError) << rule;
}

TEST(SharedPolice, IsOneLimitForTheRulesOfItsName) {
  InForce weir(two_ports(R"(stages: [{name: s, rules: [
    {match: {src_ip: 192.0.2.1}, actions: [{police: {pps: 1, burst: 10, shared: a}}], verdict: pass},
    {match: {src_ip: 192.0.2.2}, actions: [{police: {pps: 1, burst: 10, shared: a}}], verdict: tx},
    {match: {src_ip: 192.0.2.3}, actions: [{police: {pps: 1, burst: 10, shared: b}}], verdict: pass}]}])"));
  Feeder feeder(weir.policy);
  for (unsigned i = 0; i < 60; ++i) feeder.add(frame_from(fmt::format("192.0.2.{}", 1 + i % 3)), kSecond);
  feeder.send();
  EXPECT_EQ(weir.dropped_for(DropCause::Policed), 40);
}

}  // namespace
}  // namespace weir::test
