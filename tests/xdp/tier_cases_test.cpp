// What the tier drops and leaves alone, case by case. The rig checks each verdict against user space too.
#include "tests/support/fragments.h"
#include "tests/xdp/tier_rig.h"
#include "weir/modules/sampling/tap_filter.h"
#include "weir/packet/encapsulation.h"
#include "weir/packet/ipv6_extensions.h"

namespace weir::test {
namespace {

using testing::HasSubstr;

class TierCases : public TierTest {
 protected:
  void TearDown() override {
    if (rig) rig->expect_equal_counters();
  }
  void load(const std::string& text, const TierRigOptions& options = {}) { rig.emplace(options).load(text); }
  void load_rules(const std::string& rules, const TierRigOptions& options = {}) {
    load("stages: [{name: edge, rules: [" + rules + "]}]", options);
  }
  std::string send(const Bytes& frame, PortIndex port = 0) { return rig->send(frame, port); }
  std::string from(const std::string& source, uint16_t dst_port = 9) {
    return send(datagram_from(source, 1024, dst_port));
  }

  std::optional<TierRig> rig;
};

TEST_F(TierCases, TagsDoNotHideAPacket) {
  load_rules(R"({match: {src_ip: 192.0.2.1}, verdict: drop}, {match: {vlan_id: 100}, verdict: drop})");
  for (const std::vector<uint16_t>& vlans : {std::vector<uint16_t>{}, {100}, {200, 100}})
    EXPECT_EQ(send(ethernet(ipv4(udp(1, 2)), {.vlans = vlans})), "early");
  const Layer other = ipv4(udp(1, 2), {.src = "192.0.2.2"});
  EXPECT_EQ(send(ethernet(other, {.vlans = {100}})), "early");
  EXPECT_EQ(send(ethernet(other, {.vlans = {101}})), "pass");
  EXPECT_EQ(send(ethernet(other)), "pass");
}

TEST_F(TierCases, NeitherPppoeNorLabelsHideAPacket) {
  load(
      "sets: {bad: {addresses: [192.0.2.1, '2001:db8::1']}}\n"
      "stages: [{name: edge, rules: [{match: {src_ip: {set: bad}}, verdict: drop}, {match: {ppp_proto: pap}, "
      "verdict: drop}]}]");
  const auto framings = [](const Layer& packet) {
    Layer deep = packet;
    for (unsigned count = 0; count < kMaxLabels; ++count) deep = mpls(16, deep);
    return std::vector{ethernet(pppoe(1, packet)), ethernet(pppoe(1, packet, true), {.vlans = {7, 8}}),
                       ethernet(mpls(16, packet), {.vlans = {7}}) + "trailer",
                       ethernet(pppoe(1, mpls(16, packet))), ethernet(deep)};
  };
  const Layer other = ipv4(udp(1, 2), {.src = "192.0.2.2"});
  for (const Layer& banned :
       {ipv4(udp(1, 2)), ipv4(tcp(1, 2), {.options = Bytes(40, '\1')}), ipv6(tcp(1, 2))}) {
    for (const Bytes& frame : framings(banned)) EXPECT_EQ(send(frame), "early");
  }
  for (const Bytes& frame : framings(other)) EXPECT_EQ(send(frame), "pass");
  EXPECT_EQ(send(framings(mpls(16, other)).back()), "drop");
  EXPECT_EQ(send(ethernet(mpls(16, ipv6({6, "cut"}))) + "trailer"), "early");
  EXPECT_EQ(send(ethernet(mpls(16, {0, ethernet(other, {.dst = 0x450000280000})}))), "pass");
  EXPECT_EQ(send(ethernet(pppoe(1, {0xc021, "echo"}))), "pass");
  EXPECT_EQ(send(ethernet(pppoe(1, {0xc023, "name"}))), "early");

  rig->expect_equal_counters();
  for (const Bytes& frame : framings(ipv4(udp(1, 2)))) EXPECT_FALSE(rig->is_held_open(frame));
  for (const Bytes& frame : framings(other)) EXPECT_TRUE(rig->is_held_open(frame));
  rig.reset();
}

TEST_F(TierCases, AnAtomicFragmentIsAWholePacket) {
  load_rules("{match: {ip_flags: frag}, verdict: pass}, {match: {dst_port: 22}, verdict: drop}");
  EXPECT_EQ(send(ethernet(ipv6(ipv6_fragment(0, false, tcp(1, 22))))), "early");
  EXPECT_EQ(send(ethernet(ipv6(ipv6_fragment(0, false, tcp(1, 23))))), "pass");
}

TEST_F(TierCases, ResetsGoToTheWorkersWhileARuleChallenges) {
  load_rules("{match: {tcp_flags: +rst, dst_port: 1}, verdict: drop}");
  const Bytes dropped_reset = ethernet(ipv4(tcp(9, 1, 0x04)));
  const Bytes passed_reset = ethernet(ipv6(tcp(9, 2, 0x14)), {.vlans = {5}});
  const auto expect_resets_in_xdp = [&](bool in_xdp) {
    EXPECT_EQ(send(dropped_reset), in_xdp ? "early" : "drop");
    EXPECT_EQ(rig->passes_early(passed_reset), in_xdp);
  };
  expect_resets_in_xdp(true);
  rig->put("edge",
           "{name: c, match: {tcp_flags: syn}, actions: [{challenge_syn: {above: 0}}], verdict: next}");
  expect_resets_in_xdp(false);
  rig->settle();
  expect_resets_in_xdp(false);
  EXPECT_TRUE(rig->passes_early(ethernet(ipv4(tcp(9, 2, 0x10)))));
  EXPECT_TRUE(rig->passes_early(ethernet(ipv4(icmp(0, 4)))));
  rig->remove("edge", "c");
  rig->settle();
  rig->policy.maintain();
  expect_resets_in_xdp(true);
}

TEST_F(TierCases, PortsAreFoundBehindOptionsAndExtensions) {
  load_rules("{match: {ip_proto: udp, dst_port: 53}, verdict: drop}");
  EXPECT_EQ(send(ethernet(ipv4(udp(1, 53), {.options = Bytes(8, '\1')}))), "early");
  EXPECT_EQ(send(ethernet(ipv6(extension(0, extension(60, udp(1, 53)))))), "early");
  Layer chain = udp(1, 53);
  for (unsigned i = 0; i <= kMaxExtensionHeaders; ++i) chain = extension(60, chain);
  EXPECT_EQ(send(ethernet(ipv6(chain))), "drop");
}

TEST_F(TierCases, AbsentFieldsMatchNothing) {
  load_rules(
      R"({match: {dst_port: [0, 22]}, verdict: drop}, {match: {src_ip: [0.0.0.0, 192.0.2.7]}, verdict: drop},
                {match: {ip_flags: frag, ip_ttl: 1}, verdict: drop})");
  EXPECT_EQ(send(ethernet(ipv4(tcp(80, 22)))), "early");
  EXPECT_EQ(send(ethernet(ipv4(tcp(80, 22), {.fragment = 185}))), "pass");
  EXPECT_EQ(send(ethernet(ipv6(ipv6_fragment(185, false, tcp(80, 22))))), "pass");
  EXPECT_EQ(send(ethernet(ipv4(tcp(80, 22), {.ttl = 1, .fragment = 185}))), "early");
  EXPECT_EQ(send(ethernet(arp(1, "192.0.2.7"))), "pass");
  EXPECT_EQ(from("c000:207::"), "pass");
}

TEST_F(TierCases, FragmentsGoToTheWorkersWhereTheirFirstCouldMatter) {
  const std::string stages = R"(default: drop
stages:
  - name: edge
    rules:
      - {match: {src_port: 19}, verdict: drop}
      - {match: {src_ip: [192.0.2.66, '2001:db8::66']}, verdict: drop}
      - {match: {src_ip: [192.0.2.7, '2001:db8::7']}, verdict: pass}
      - {match: {dst_port: 53}, verdict: pass})";
  load(stages);
  uint32_t id = 0;
  const auto halves = [&](const std::string& source, uint16_t src_port, uint16_t dst_port) {
    const Layer inner = udp(src_port, dst_port, counting_bytes(40));
    const Bytes whole = ethernet(source.find(':') == std::string::npos ? ipv4(inner, {.src = source})
                                                                       : ipv6(inner, {.src = source}));
    std::string fates;
    for (const Bytes& fragment : fragments_of(whole, ++id, 24)) fates += send(fragment) + ' ';
    return fates;
  };
  for (const std::string net : {"192.0.2.", "2001:db8::"}) {
    EXPECT_EQ(halves(net + "66", 1, 53), "early early ");
    EXPECT_EQ(halves(net + "7", 19, 53), "drop drop ");
    EXPECT_EQ(halves(net + "1", 1, 53), "pass pass ");
    EXPECT_EQ(halves(net + "1", 1, 54), "drop drop ");
  }
  rig->put("edge", "{name: late, priority: 1, match: {dst_port: 55}, verdict: pass}");
  EXPECT_EQ(halves("192.0.2.66", 1, 55), "pass pass ");
  rig->settle();
  EXPECT_EQ(halves("192.0.2.66", 1, 55), "pass pass ");

  rig->expect_equal_counters();
  load("fragments: {follow: false}\n" + stages);
  EXPECT_EQ(halves("192.0.2.1", 19, 53), "early early ");
}

TEST_F(TierCases, FragmentsThatHideTheirProtocolFareAsTheirFirst) {
  load(R"(default: drop
stages: [{name: edge, rules: [{match: {ip_proto: tcp}, verdict: drop}, {match: {ip_proto: udp}, verdict: pass}]}])");
  uint32_t id = 0;
  for (const auto& [inner, fate] :
       {std::pair(udp(1, 2, counting_bytes(70)), "pass"), {tcp(1, 2, 0x10, counting_bytes(70)), "drop"}}) {
    for (const Bytes& fragment : fragments_of(ethernet(ipv6(extension(60, inner))), ++id, 32))
      EXPECT_EQ(send(fragment), fate);
  }
}

TEST_F(TierCases, FragmentsGoToTheHostBehindAFirstThatMeetsItsPort) {
  load(
      "host: [{ip_proto: udp, dst_port: 500}]\ndefault: drop\nstages: [{name: edge, rules: [{match: "
      "{dst_port: 53}, verdict: pass}]}]");
  for (const bool is_ipv6 : {false, true}) {
    const auto host_takes = [&](uint16_t port, uint32_t id, size_t from) {
      const Layer inner = udp(1, port, counting_bytes(64));
      const std::vector<Bytes> pieces = fragments_of(ethernet(is_ipv6 ? ipv6(inner) : ipv4(inner)), id, 24);
      return std::count_if(pieces.begin() + from, pieces.end(),
                           [&](const Bytes& piece) { return send(piece) == "host"; });
    };
    EXPECT_EQ(host_takes(500, 7, 0), 3);
    EXPECT_EQ(host_takes(500, 8, 1), 0);  // without its first
    EXPECT_EQ(host_takes(501, 7, 0), 0);
  }
}

TEST_F(TierCases, ANegatedSetIsExactAndFollowsItsChanges) {
  load(
      "sets: {good: {addresses: [192.0.2.0/24, '2001:db8::/32']}}\n"
      "stages: [{name: edge, rules: [{name: r, match: {src_ip: {not: {set: good}}, dst_port: {not: 80}}, "
      "verdict: drop}]}]");
  EXPECT_EQ(rig->where("edge", "r"), "XDP");
  for (const char* source : {"0.0.0.0", "192.0.1.255", "192.0.3.0", "255.255.255.255", "::", "2001:db9::"}) {
    EXPECT_EQ(from(source), "early") << source;
    EXPECT_EQ(from(source, 80), "pass") << source;
  }
  for (const char* source : {"192.0.2.0", "192.0.2.255", "2001:db8::1"})
    EXPECT_EQ(from(source), "pass") << source;
  EXPECT_EQ(send(ethernet(ipv4(icmp(8), {.src = "192.0.3.0"}))), "pass");

  rig->put_set("good", {{0xc0000300, 0xc00003ff}});
  EXPECT_EQ(from("192.0.3.0"), "pass");
  rig->settle();
  EXPECT_EQ(from("192.0.3.0"), "pass");
  EXPECT_EQ(from("192.0.2.0"), "early");
}

TEST_F(TierCases, ANewNegatedRuleHoldsAtOnce) {
  load_rules("{match: {ip_proto: udp}, verdict: drop}");
  rig->put("edge", "{name: others, priority: 1, match: {src_ip: {not: 192.0.2.1}}, verdict: pass}");
  EXPECT_EQ(from("198.51.100.9"), "pass");
  rig->settle();
  EXPECT_EQ(from("198.51.100.9"), "pass");
  EXPECT_EQ(from("192.0.2.1"), "early");
}

TEST_F(TierCases, WhatIsRejectedIsLeftToTheWorkers) {
  load(
      "default: reject\nstages: [{name: edge, rules: [{match: {dst_port: 1}, verdict: reject},"
      "{match: {dst_port: 2}, actions: [{sample: 9}], verdict: reject}, {match: {dst_port: 1-3}, verdict: "
      "drop}]}]",
      {.flows = kEagerFlows});
  for (int round = 0; round < 3; ++round) {
    for (const uint16_t port : {1, 2, 4}) EXPECT_EQ(from("192.0.2.1", port), "drop") << port;
    EXPECT_EQ(from("192.0.2.1", 3), "early");
    rig->learn();
  }
}

TEST_F(TierCases, WhatIsRoutedIsLeftToTheWorkersOrElseUnchangedToTheKernel) {
  load(
      "default: route\nstages: [{name: edge, rules: [{match: {dst_port: 1}, actions: [clamp_mss], verdict: "
      "route},"
      "{match: {dst_port: 2}, actions: [{set: {src_ip: 192.0.2.9}}], verdict: route}]}]",
      {.flows = kEagerFlows});
  const auto frame = [](uint16_t port) { return ethernet(ipv4(udp(1000, port), {.dst = "224.0.0.1"})); };
  for (int round = 0; round < 3; ++round) {
    for (const uint16_t port : {1, 2, 3}) EXPECT_EQ(from("127.0.0.1", port), "drop") << port;
    rig->learn();
  }
  EXPECT_TRUE(rig->is_held_open(frame(1)));
  EXPECT_FALSE(rig->is_held_open(frame(2)));
  EXPECT_TRUE(rig->is_held_open(frame(3)));
}

TEST_F(TierCases, RangesAndTheUsualAttacks) {
  load_rules(R"({match: {dst_port: 1000-2000}, verdict: drop},
                {match: {ip_proto: udp, src_port: [53, 123], pkt_len: 400-1514}, verdict: drop},
                {match: {dst_ip: 198.51.100.0/24, tcp_flags: 0x29/0x29}, verdict: drop})");
  for (const uint16_t port : {1000, 1024, 2000}) EXPECT_EQ(from("192.0.2.1", port), "early");
  for (const uint16_t port : {999, 2001}) EXPECT_EQ(from("192.0.2.1", port), "pass");
  EXPECT_EQ(send(ethernet(ipv6(udp(123, 9, Bytes(400, 'x'))))), "early");
  EXPECT_EQ(send(ethernet(ipv6(udp(123, 9)))), "pass");
  EXPECT_EQ(send(ethernet(ipv4(tcp(1, 80, 0x29)))), "early");
  EXPECT_EQ(send(ethernet(ipv4(tcp(1, 80, 0x02)))), "pass");
}

TEST_F(TierCases, EarlierRulesKeepTheirPackets) {
  load_rules(R"({match: {dst_port: 100-199}, verdict: pass},
                {name: wide, match: {src_ip: 192.0.2.0/24}, verdict: drop},
                {name: acts, match: {src_ip: 203.0.113.1}, actions: [swap_mac], verdict: drop},
                {match: {src_ip: 203.0.113.2}, verdict: next},
                {name: narrow, match: {src_ip: [192.0.2.1, 203.0.113.0/30]}, verdict: drop})");
  EXPECT_EQ(from("192.0.2.1", 150), "pass");
  EXPECT_EQ(from("192.0.2.1", 250), "early");
  EXPECT_EQ(rig->policy.find_rule(0, "wide").value().traffic.packets, 1);
  EXPECT_EQ(from("203.0.113.1"), "drop");
  EXPECT_EQ(from("203.0.113.2"), "pass");
  EXPECT_EQ(from("203.0.113.3"), "early");
  EXPECT_EQ(rig->where("edge", "narrow"), "XDP");
  EXPECT_THAT(rig->where("edge", "acts"), HasSubstr("action"));
}

TEST_F(TierCases, MalformedPacketsAreLeftToUserSpace) {
  load(
      "malformed: pass\ndefault: drop\nstages: [{name: edge, rules: [{match: {src_ip: 192.0.2.1}, verdict: "
      "drop}]}]");
  const Bytes whole = ethernet(ipv4(tcp(1, 2)));
  EXPECT_EQ(send(whole), "early");
  for (size_t size = 14; size < whole.size(); ++size) EXPECT_EQ(send(whole.substr(0, size)), "pass");
}

// The XDP program has a second, short parser for such frames.
TEST_F(TierCases, APlainFrameWithAnyOneBitChangedOrCutShort) {
  load(R"(malformed: pass
stages: [{name: edge, rules: [{match: {src_ip: 192.0.2.3}, verdict: pass},
                              {match: {src_ip: [192.0.2.0/24, "2001:db8::1"]}, verdict: drop},
                              {match: {ip_ttl: 65}, verdict: drop},
                              {match: {src_ip: ["::/0", 0.0.0.0/0]}, verdict: drop}]}])");
  for (const Layer& transport : {udp(1, 2), tcp(1, 2)}) {
    for (const Bytes& whole : {ethernet(ipv4(transport)), ethernet(ipv6(transport))}) {
      EXPECT_EQ(send(whole), "early");
      for (size_t at = 14; at < whole.size(); ++at) EXPECT_EQ(send(whole.substr(0, at)), "pass");
      for (size_t bit = 0; bit < 8 * whole.size(); ++bit) {
        Bytes frame = whole;
        frame[bit / 8] = static_cast<char>(frame[bit / 8] ^ 1 << bit % 8);
        EXPECT_NE(send(frame), "drop") << bit;
      }
      const bool is_ipv4 = whole[12] == 8;
      for (char size = 0; size < 48; ++size) send(Bytes(whole).replace(is_ipv4 ? 17 : 19, 1, 1, size));
    }
  }
}

TEST_F(TierCases, NeitherAListNorDefaultDropLocksOutHost) {
  load(R"(host: [arp, nd, {src_ip: 192.0.2.10}]
default: drop
stages: [{name: edge, rules: [{match: {src_ip: 192.0.2.0/24}, verdict: drop}, {match: {dst_port: 22}, verdict: pass}]}])");
  EXPECT_EQ(from("192.0.2.10"), "host");
  EXPECT_EQ(from("192.0.2.11", 22), "early");
  EXPECT_EQ(send(ethernet(arp(1))), "host");
  EXPECT_EQ(send(ethernet(ipv6(icmpv6(135), {.ttl = 255}))), "host");
  EXPECT_EQ(from("203.0.113.1", 22), "pass");
  EXPECT_EQ(from("203.0.113.1", 23), "early");
  EXPECT_EQ(rig->policy.totals().unmatched.packets, 1);
}

TEST_F(TierCases, OtherStagesHoldBackOnlyWhatTheySee) {
  load(R"(stages:
  - {name: elsewhere, queues: [1], rules: [{name: all, verdict: pass}]}
  - {name: filter, type: bpf, ports: [lan], rules: [{name: dns, filter: "udp port 53", verdict: drop}]}
  - {name: inner, ports: [lan], rules: [{name: late, match: {src_ip: 192.0.2.2}, verdict: drop}]}
  - {name: raw, type: u32}
  - {name: edge, rules: [{name: ban, match: {src_ip: 192.0.2.1}, verdict: drop}, {name: rest, verdict: pass},
                         {name: never, match: {src_ip: 192.0.2.3}, verdict: drop}]})");
  EXPECT_EQ(send(datagram_from("192.0.2.1"), 0), "early");
  EXPECT_EQ(send(datagram_from("192.0.2.1"), 1), "drop");
  EXPECT_EQ(send(datagram_from("192.0.2.2"), 0), "pass");
  EXPECT_EQ(rig->where("filter", "dns"), "it is a bpf rule");
  EXPECT_THAT(rig->where("inner", "late"), HasSubstr("behind stage 'filter'"));
  EXPECT_THAT(rig->where("edge", "never"), HasSubstr("behind rule 'rest'"));
  rig->put("raw", "{name: ttl, match: [{at: 8, value: 0x40000000, mask: 0xff000000}], verdict: pass}");
  EXPECT_EQ(from("192.0.2.1"), "pass");
}

TEST_F(TierCases, AMonitorStillCountsWhatALaterRuleDrops) {
  load(R"(stages:
  - {name: trial, mode: monitor, rules: [{name: would, match: {dst_port: 53}, verdict: drop}]}
  - {name: edge, rules: [{name: ban, match: {src_ip: 192.0.2.1}, verdict: drop}]})");
  EXPECT_EQ(from("192.0.2.2", 53), "pass");
  EXPECT_EQ(from("192.0.2.1", 53), "early");
  EXPECT_EQ(from("192.0.2.1"), "early");
  EXPECT_EQ(rig->policy.find_rule(0, "would").value().traffic.packets, 2);
  EXPECT_EQ(rig->where("trial", "would"), "XDP");
  // Only a worker can sample by a rule that does not decide.
  rig->open_tap({.rule = "would"});
  EXPECT_EQ(from("192.0.2.1", 53), "drop");
  EXPECT_EQ(from("192.0.2.1"), "early");
  EXPECT_THAT(rig->take_samples(), testing::ElementsAre("edge/ban 42"));
}

TEST_F(TierCases, LaterStagesJudgeTheRewrittenPacketAndMetersSeeAllOfTheirs) {
  load(R"(stages:
  - {name: first, rules: [{match: {vlan_id: 100}, actions: [pop_vlan], verdict: next},
                          {match: {dst_port: 53}, actions: [{police: {pps: 1, burst: 1}}], verdict: {goto: last}}]}
  - {name: edge, rules: [{match: {vlan_id: 100-101}, verdict: drop}, {match: {src_ip: 192.0.2.1}, verdict: drop}]}
  - {name: last})");
  const Layer other = ipv4(udp(1, 2), {.src = "192.0.2.2"});
  EXPECT_EQ(send(ethernet(other, {.vlans = {100}})), "pass");
  EXPECT_EQ(send(ethernet(other, {.vlans = {101}})), "early");
  EXPECT_EQ(from("192.0.2.1", 53), "pass");
  EXPECT_EQ(from("192.0.2.1", 53), "drop");
  EXPECT_EQ(from("192.0.2.1"), "early");
}

TEST_F(TierCases, AChangeToASetTakesOutOnlyWhatItTouches) {
  load(R"(sets: {friends: {}, bad: {addresses: [192.0.2.0/24]}, idle: {}}
stages: [{name: edge, rules: [{match: {src_ip: {set: friends}}, verdict: pass}, {match: {src_ip: {set: bad}}, verdict: drop}]}])");
  constexpr uint32_t kNetwork = 0xc0000200;
  rig->put_set("friends", {{kNetwork + 1, kNetwork + 1}});
  rig->put_set("bad", {{kNetwork, kNetwork + 254}});
  rig->put_set("idle", {{kNetwork + 2, kNetwork + 2}});
  for (int settled = 0; settled < 2; ++settled, rig->settle()) {
    EXPECT_EQ(from("192.0.2.1"), "pass");
    EXPECT_EQ(from("192.0.2.2"), "early");
    EXPECT_EQ(from("192.0.2.255"), "pass");
  }
  rig->put_set("friends", {{0xc0000000, 0xc0ffffff}});
  EXPECT_EQ(from("192.0.2.2"), "pass");
}

TEST_F(TierCases, TapsSeeDropsInXdp) {
  using testing::ElementsAre;
  load(R"(default: drop
stages: [{name: edge, rules: [{name: ban, match: {src_ip: 192.0.2.1}, verdict: drop},
                              {name: some, match: {src_ip: 192.0.2.2}, actions: [{sample: 10}], verdict: drop}]}])");
  const auto send_each = [&] {
    for (const char* source : {"192.0.2.1", "192.0.2.2", "192.0.2.3"})
      EXPECT_EQ(send(ethernet(ipv4(udp(1, 2, Bytes(958, 'x')), {.src = source}))), "early");
    return rig->take_samples();
  };
  rig->open_tap({});
  EXPECT_THAT(send_each(), ElementsAre("edge/ban 1000 xdp", "edge/some 1000 xdp", "/ 1000 xdp"));
  rig->open_tap({.rule = "ban", .snap_length = 100});
  EXPECT_THAT(send_each(), ElementsAre("edge/ban 100 xdp"));
  rig->open_tap({.filter = compile_tap_filter("src host 192.0.2.3")});
  EXPECT_THAT(send_each(), ElementsAre("/ 1000 xdp"));

  rig->open_tap({.sampled = true});
  std::map<std::string, int> picked;
  for (int i = 0; i < 2000; ++i) {
    for (const std::string& sample : send_each()) ++picked[sample];
  }
  EXPECT_EQ(picked.size(), 1);
  EXPECT_NEAR(picked["edge/some 1000 xdp"], 200, 80);  // six standard deviations
}

TEST_F(TierCases, APluginWithoutRulesMayStillAbort) {
  struct Faulty final : StageType, Stage, Classifier {
    std::string_view name() const override { return "faulty"; }
    std::string_view plugin_file() const override { return "faulty.so"; }
    std::span<const std::string_view> keys() const override { return {}; }
    void parse(const Node& /*rule*/, const RuleContext& /*context*/, Bytes& /*match*/) const override {}
    std::string print(ByteView /*match*/) const override { return ""; }
    std::unique_ptr<Stage> create(std::span<const std::string> /*ports*/) const override {
      return std::make_unique<Faulty>();
    }
    void admit(RuleId /*id*/, ByteView /*match*/) override {}
    std::unique_ptr<Classifier> prepare(const StageUpdate& /*update*/) override {
      return std::make_unique<Faulty>();
    }
    void classify(const Burst& /*burst*/, PacketMask packets, Matches& found) const noexcept override {
      found.rule[0] = kNoRule;
      found.verdict[0] = Verdict::Aborted;
      found.decided = packets;
    }
  };
  static const Faulty faulty;
  const Layout layout{.stages = {{"plugin", &faulty}}, .unmatched = {Treatment::Kind::Drop}};
  rig.emplace().commit({.layout = &layout});
  rig->settle();
  EXPECT_EQ(from("192.0.2.1"), "aborted");
}

TEST_F(TierCases, AQueueThatIsNotBoundIsNotFiltered) {
  load("default: drop", {.queues = {QueueSet(0b10), QueueSet(0b01)}});
  EXPECT_FALSE(rig->drops_early(datagram_from("192.0.2.1"), 0));
  EXPECT_EQ(send(datagram_from("192.0.2.1"), 1), "early");
}

TEST_F(TierCases, EveryPacketAfterACommitObeysIt) {
  load_rules(R"({name: list, match: {src_ip: [192.0.2.0/24, "2001:db8::/32"]}, verdict: drop})");
  for (const char* match :
       {"src_ip: 192.0.2.1", "src_ip: 192.0.2.0/25", "src_ip: 192.0.0.0/20", "src_ip: 192.0.0.0/8",
        "dst_ip: 198.51.100.1", "src_port: 1024", "dst_port: 9", "ip_proto: udp", R"(src_ip: "2001:db8::1")",
        R"(src_ip: "2001:db8::/80")", R"(src_ip: "2001:db8::/48")"}) {
    SCOPED_TRACE(match);
    const char* const source =
        std::string_view(match).find("::") == std::string_view::npos ? "192.0.2.1" : "2001:db8::1";
    EXPECT_EQ(from(source), "early");
    rig->put("edge", std::string("{name: allow, priority: 1, verdict: pass, match: {") + match + "}}");
    EXPECT_EQ(from(source), "pass");
    rig->remove("edge", "allow");
    rig->settle();
  }
  rig->remove("edge", "list");
  EXPECT_EQ(from("192.0.2.1"), "pass");
}

TEST_F(TierCases, ANewRuleDoesNotInheritTheCountsOfItsId) {
  load_rules("{name: old, match: {src_ip: 192.0.2.1}, verdict: drop}");
  const RuleId id = rig->policy.find_rule(0, "old").value().id;
  EXPECT_EQ(from("192.0.2.1"), "early");
  rig->put("edge", "{name: other, match: {src_ip: 192.0.2.9}, verdict: drop}");
  rig->settle();
  EXPECT_EQ(from("192.0.2.1"), "early");
  rig->remove("edge", "old");
  rig->put("edge", "{name: new, match: {src_ip: 192.0.2.2}, verdict: drop}");
  ASSERT_EQ(rig->policy.find_rule(0, "new").value().id, id);
  rig->expect_equal_counters();
  rig->settle();
  EXPECT_EQ(rig->policy.find_rule(0, "new").value().traffic, Traffic());
}

TEST_F(TierCases, AStreamOfBansLeavesTheTierOn) {
  load_rules("{name: list, match: {src_ip: 192.0.2.0/24}, verdict: drop}", {.tier = {}});
  bool caught_up = false;
  for (unsigned ban = 0; ban < 300 || (!caught_up && ban < 60'000); ++ban) {
    const std::string address = "10.0." + std::to_string(ban / 256) + "." + std::to_string(ban % 256);
    rig->put("edge", "{name: " + address + ", priority: 1, match: {src_ip: " + address + "}, verdict: drop}");
    rig->policy.maintain();
    ASSERT_EQ(from("192.0.2.1"), "early");
    caught_up = from("10.0.0.0") == "early";
  }
  EXPECT_TRUE(caught_up);
}

TEST_F(TierCases, WhatDoesNotFitStaysInUserSpace) {
  load_rules(R"({name: a, match: {src_ip: 192.0.2.1}, verdict: drop},
                {name: b, match: {src_ip: [192.0.2.2, 192.0.2.3, 192.0.2.4]}, verdict: drop},
                {name: c, match: {src_ip: 192.0.2.0/24}, verdict: drop})",
             {.tier = {.limits = PlanLimits{.tests_in_match = 1, .spans = 2}}});
  EXPECT_EQ(from("192.0.2.1"), "early");
  EXPECT_EQ(from("192.0.2.2"), "drop");
  EXPECT_EQ(rig->where("edge", "b"), "the kernel's tables are full");
  EXPECT_THAT(rig->where("edge", "c"), HasSubstr("behind rule 'b'"));
}

TEST_F(TierCases, NeitherAChangeNorACaptureSendsOtherTrafficToTheWorkers) {
  load(R"(default: drop
sets: {bad: {}}
stages:
  - {name: edge, rules: [{match: {src_ip: {set: bad}}, verdict: drop}, {match: {ip_proto: udp}, verdict: {goto: last}}]}
  - {name: skipped, rules: [{verdict: drop}]}
  - {name: last, rules: [{name: web, match: {dst_port: 9}, verdict: pass}]})");
  const Bytes frame = datagram_from("192.0.2.1");
  EXPECT_TRUE(rig->passes_early(frame));
  rig->open_tap({});
  EXPECT_TRUE(rig->passes_early(frame));
  EXPECT_THAT(rig->take_samples(), testing::ElementsAre("last/web 42 xdp"));
  for (uint32_t change = 0; change < 100; ++change) {
    rig->put_set("bad", {{0xc0000202 + change, 0xc0000202 + change}});
    rig->put("edge", "{name: broad, priority: 1, verdict: drop, match: {ip_ttl: " +
                         std::to_string(100 + change) + "}}");
    ASSERT_TRUE(rig->passes_early(frame)) << change;
  }
}

TEST_F(TierCases, KeepDropsOnlyWhatTheRulesMayDrop) {
  rig.emplace().load(R"(default: drop
stages: [{name: edge, rules: [{match: {dst_port: 1}, verdict: tx}, {match: {dst_port: 2}, actions: [dec_ttl], verdict: pass},
                              {match: {dst_port: 3}, actions: [{police: {pps: 1}}], verdict: next}]}])");
  for (const uint16_t port : {1, 2, 3, 4}) {
    EXPECT_EQ(rig->is_held_open(datagram_from("192.0.2.1", 1024, port), 0, OnExit::Keep), port <= 2) << port;
    EXPECT_FALSE(rig->is_held_open(datagram_from("192.0.2.1", 1024, port))) << port;
  }
  rig.reset();
}

TEST_F(TierCases, TheRuleFileTurnsItOffAndOn) {
  const std::string stages =
      "stages: [{name: edge, rules: [{name: ban, match: {src_ip: 192.0.2.1}, verdict: drop}]}]";
  load(stages);
  EXPECT_EQ(from("192.0.2.1"), "early");
  rig->load("early_drop: off\n" + stages);
  EXPECT_EQ(from("192.0.2.1"), "drop");
  EXPECT_EQ(rig->where("edge", "ban"), "`early_drop` is off");
  rig->load(stages);
  EXPECT_EQ(from("192.0.2.1"), "early");
  EXPECT_EQ(rig->policy.find_rule(0, "ban").value().traffic.packets, 3);
}

}  // namespace
}  // namespace weir::test
