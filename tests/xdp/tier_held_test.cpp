// What the plan does in the workers' place, where it cannot do all that they would.
#include <fmt/core.h>

#include <thread>

#include "tests/xdp/tier_rig.h"

namespace weir::test {
namespace {

class TierHeld : public TierTest {
 protected:
  // The destination ports, up to 9, that would reach the host if the daemon were killed now.
  std::string open_ports(const std::string& source = "192.0.2.1", OnExit choice = OnExit::Hold) {
    std::string ports;
    for (uint16_t port = 1; port <= 9; ++port)
      ports += rig->is_held_open(datagram_from(source, 1024, port), 0, choice) ? std::to_string(port) : "";
    return ports;
  }

  // More than can be pending, so that the next are exempted.
  void make_many_changes() {
    for (size_t n = 0; n <= kMostPending; ++n)
      rig->put("edge", fmt::format("{{name: n{0}, match: {{src_ip: 10.0.0.{0}}}, verdict: drop}}", n));
  }

  std::optional<TierRig> rig;
};

TEST_F(TierHeld, RulesThatGoOnOrMarkHideNoLaterDrop) {
  for (const std::string unmatched : {"pass", "drop"}) {
    rig.emplace().load("default: " + unmatched + R"(
stages:
  - name: routes
    rules:
      - {match: {dst_port: 1-4, mark: 0}, actions: [{police: {pps: 1M}}, {go_on: 1}], verdict: next}
      - {match: {dst_port: 2-5, mark: 0-1}, actions: [{set: {dscp: 8}}, {go_on: 2}], verdict: next}
      - {match: {dst_port: [1, 2]}, verdict: drop}
      - {match: {dst_port: 5-8}, actions: [{set: {dscp: 8}}], verdict: next}
      - {match: {dst_port: 5-8}, verdict: drop}
  - {name: edge, rules: [{match: {dst_port: [3, 6]}, verdict: drop}, {match: {ip_proto: udp}, verdict: pass}]})");
    EXPECT_EQ(open_ports(), "45789") << unmatched;
  }
}

TEST_F(TierHeld, ALaterDropWinsOverARedirectThatGoesOn) {
  rig.emplace().load(R"(stages:
  - name: routes
    rules:
      - {match: {dst_port: 1-3, mark: 0}, actions: [{go_on: 1}], verdict: {goto: scrub}}
      - {match: {dst_port: 4-5, mark: 0-1}, actions: [{go_on: 2}], verdict: {forward: lan}}
      - {match: {dst_port: [1, 4]}, verdict: drop}
  - {name: edge, rules: [{verdict: pass}]}
  - {name: scrub, rules: [{match: {dst_port: 2}, verdict: drop}]})");
  EXPECT_EQ(open_ports(), "36789");
  EXPECT_EQ(open_ports("192.0.2.1", OnExit::Keep), "356789");
}

TEST_F(TierHeld, ARewriteThatALaterStageReadsIsLeftToTheWorkers) {
  rig.emplace().load(R"(default: drop
stages:
  - {name: first, rules: [{match: {dst_port: 1}, actions: [{set: {dscp: 8}}], verdict: next}]}
  - {name: edge, rules: [{match: {dst_port: 1-2}, verdict: pass}]})");
  EXPECT_EQ(open_ports(), "12");
  rig->put("edge", "{name: marked, priority: 1, match: {ip_tos: cs1, dst_port: 1}, verdict: drop}");
  EXPECT_EQ(open_ports(), "2");
  rig->settle();
  EXPECT_EQ(open_ports(), "2");
}

TEST_F(TierHeld, AStageThatReadsItsPlacesIsLeftToTheWorkers) {
  rig.emplace().load(R"(default: drop
stages:
  - name: edge
    rules:
      - {match: {dst_port: 1, mark: 0}, actions: [{go_on: 1}], verdict: next}
      - {match: {mark: 1}, verdict: drop}
      - {match: {dst_port: 1-2}, verdict: pass})");
  EXPECT_EQ(open_ports(), "2");
}

TEST_F(TierHeld, DropsThatXdpCannotApplyHideNoLaterDrop) {
  rig.emplace().load(R"(sets: {a: {addresses: [192.0.2.1]}}
stages:
  - {name: filter, type: bpf, rules: [{name: dns, filter: "udp port 53", verdict: drop}]}
  - name: edge
    rules:
      - {match: {src_ip: {set: a}, dst_ip: {set: a}}, verdict: drop}
      - {match: {dst_port: 1-7}, verdict: drop})");
  EXPECT_EQ(open_ports(), "89");
  rig->put("filter", "{name: spare, filter: 'udp port 1', verdict: pass}");
  EXPECT_THAT(open_ports(), testing::StartsWith("1"));
}

TEST_F(TierHeld, AfterManyChangesOnlyWhatTheyForbidIsDropped) {
  rig.emplace().load(R"(stages:
  - name: edge
    rules: [{priority: 1, match: {dst_port: 2}, verdict: pass}, {name: old, match: {src_ip: 192.0.2.7, dst_port: 1}, verdict: drop}])");
  make_many_changes();
  rig->put("edge", "{name: one, match: {src_ip: 192.0.2.1, dst_port: 1-3}, verdict: drop}");
  rig->put("edge", "{name: site, match: {src_ip: '2001:db8:1::/48'}, verdict: drop}");
  rig->put("edge", "{name: friend, match: {src_ip: 192.0.2.9}, verdict: pass}");
  rig->remove("edge", "old");
  ASSERT_FALSE(rig->policy.offload()->is_settled());
  EXPECT_EQ(open_ports(), "2456789");
  EXPECT_EQ(open_ports("2001:db8:1::1"), "2");
  EXPECT_EQ(open_ports("2001:db8:2::1"), "123456789");
  EXPECT_EQ(open_ports("192.0.2.9"), "123456789");
  EXPECT_THAT(open_ports("192.0.2.7"), testing::EndsWith("23456789"));
}

TEST_F(TierHeld, ALargeBatchWaitsForItsPlanAndAStreamOfThemLeaksNothing) {
  rig.emplace().load("stages: [{name: edge}]");
  const Treatment drop{Treatment::Kind::Drop};
  const auto commit_batch = [&](uint16_t port) {
    std::deque<Bytes> texts;
    std::vector<Change> changes;
    for (uint32_t host = 0; host < 4000; ++host) {
      const Bytes& name = texts.emplace_back(fmt::format("{}-{}", port, host));
      append_term(texts.emplace_back(), {.field = Field::SrcIp, .first = 0x0a000000 + host});
      append_term(texts.back(), {.field = Field::DstPort, .first = port});
      changes.push_back({Change::Kind::Add, "edge", {name, texts.back(), &drop}});
    }
    rig->commit({.changes = changes});
  };
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  commit_batch(1);
  EXPECT_EQ(open_ports("10.0.15.1"), "23456789");
  commit_batch(2);
  EXPECT_THAT(open_ports("10.0.15.1"), testing::Not(testing::ContainsRegex("[12]")));
  EXPECT_EQ(open_ports(), "123456789");
}

}  // namespace
}  // namespace weir::test
