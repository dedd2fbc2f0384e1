#include "tests/modules/rig/rig.h"

namespace weir::test {
namespace {

const Layer kInner = ipv4(udp(1024, 53, "some payload"));

Bytes with_tags(std::string_view hex) { return ethernet(kInner).insert(12, from_hex(hex)); }

TEST(Vlan, PushAndPopChangeOnlyTheOuterTag) {
  struct Case {
    const char* actions;
    const char* before;
    const char* after;
  };
  const Case cases[] = {
      {"{push_vlan: 100}", "", "81000064"},
      {"{push_vlan: {id: 4094, prio: 5, protocol: 802.1ad}}", "81000007", "88a8affe81000007"},
      {"{push_vlan: 1}, {push_vlan: 2}", "", "8100000281000001"},
      {"pop_vlan", "8100e064", ""},
      {"pop_vlan", "88a800c881000064", "81000064"},
      {"pop_vlan", "", ""},
      {"pop_vlan, pop_vlan, pop_vlan", "910000c881000064", ""},
      {"pop_vlan, {push_vlan: 9}", "88a800c881000064", "8100000981000064"}};
  for (const Case& each : cases) {
    InForce rules(acting(each.actions));
    const Bytes frame = with_tags(each.before);
    EXPECT_EQ(Feeder(rules.policy).send(frame), std::pair(std::string_view("pass"), with_tags(each.after)))
        << each.actions;
    EXPECT_EQ(rules.policy.totals().received.bytes, frame.size()) << each.actions;
    rules.replay({frame});
    EXPECT_THAT(rules.replayed("pass.pcap"), ElementsAre(with_tags(each.after))) << each.actions;
  }
}

TEST(Vlan, APushThatCannotBeMadeDropsTheFrameWholeAndSaysWhy) {
  InForce rules(acting("{push_vlan: 100}"));
  Feeder feeder(rules.policy);
  const std::string_view drop = "drop";
  EXPECT_EQ(feeder.send(with_tags(""), 4).second, with_tags("81000064"));
  EXPECT_EQ(feeder.send(with_tags(""), 3), std::pair(drop, with_tags("")));
  EXPECT_EQ(feeder.send(with_tags(""), 0), std::pair(drop, with_tags("")));
  EXPECT_EQ(feeder.send(with_tags("88a800c881000064")), std::pair(drop, with_tags("88a800c881000064")));
  EXPECT_EQ(rules.dropped_for(DropCause::NoHeadroom), 2);
  EXPECT_EQ(rules.dropped_for(DropCause::ThirdVlan), 1);

  InForce retagging(acting("pop_vlan, {push_vlan: 100}"));
  EXPECT_EQ(Feeder(retagging.policy).send(with_tags("81000007"), 0).second, with_tags("81000064"));
}

TEST(Vlan, AFullBurstIsTaggedAsItsFramesAreAlone) {
  InForce rules(acting("{push_vlan: 100}, {set: {dst_ip: 10.0.0.9, dst_port: 9}}"));
  for (const PlacedFrame& odd : {PlacedFrame{with_tags("81000007"), 4},
                                 {with_tags("88a800c881000064"), 4},
                                 {with_tags(""), 3},
                                 {ethernet(ipv4(tcp(1, 2), {.fragment = 9})), 4}}) {
    std::vector<PlacedFrame> frames(kMaxBurst, {with_tags(""), 4});
    frames[37] = odd;
    expect_full_burst_fares_as_its_frames_alone(rules.policy, frames);
  }
}

TEST(Vlan, LaterStagesOfEveryTypeSeeTheChangedPacket) {
  InForce rules(two_ports(R"(stages:
- name: retag
  rules:
  - {name: pop, match: {vlan_id: 7}, actions: [pop_vlan], verdict: next}
  - {name: push, actions: [{push_vlan: 100}], verdict: next}
- name: flower
  rules:
  - {name: tagged, match: {vlan_id: 100, dst_port: 53, pkt_len: 58}, verdict: next}
  - {name: bare, match: {dst_port: 53, pkt_len: 54}, verdict: next}
- name: bpf
  type: bpf
  rules:
  - {name: tagged, filter: vlan 100 and udp port 53, verdict: next}
  - {name: bare, filter: udp port 53, verdict: next}
- name: u32
  type: u32
  rules:
  - {name: bare, tagged: false, match: [{at: 22, size: 2, value: 53}], verdict: next}
  - {name: tagged, match: [{at: 22, size: 2, value: 53}], verdict: next})"));
  Feeder feeder(rules.policy);
  for (const char* tags : {"", "81000007", ""}) feeder.add(with_tags(tags));
  feeder.send();
  for (const char* stage : {"flower", "bpf", "u32"}) {
    // Counters go by the length on arrival.
    EXPECT_EQ(rules.rule(stage, "tagged").traffic, (Traffic{2, 108})) << stage;
    EXPECT_EQ(rules.rule(stage, "bare").traffic, (Traffic{1, 58})) << stage;
  }
}

}  // namespace
}  // namespace weir::test
