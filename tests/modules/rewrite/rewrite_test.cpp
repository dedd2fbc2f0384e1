// Each changed frame is compared with one that was built with the new values from the start.
#include <fmt/core.h>

#include <random>

#include "tests/modules/rig/rig.h"
#include "tests/support/input_error.h"
#include "weir/config/rule_text.h"
#include "weir/packet/checksum.h"

namespace weir::test {
namespace {

Bytes rewritten(const std::string& actions, const Bytes& frame) {
  InForce rules(acting(actions));
  const auto [verdict, left] = Feeder(rules.policy).send(frame);
  EXPECT_EQ(verdict, "pass") << actions;
  return left;
}

TEST(Rewrite, SetsEachFieldWithItsChecksums) {
  const Layer segment = tcp(1, 2, 0x12, "odd");
  const Layer datagram = udp(1, 2, "odd");
  const Layer packet = ipv4(segment);
  const Bytes options(8, '\1');
  const auto routed = [&](const char* to) {
    return ipv6(extension(60, ipv6_fragment(0, true, datagram)), {.dst = to});
  };
  const std::tuple<const char*, Layer, Layer> cases[] = {
      {"{set: {src_ip: 10.0.0.1, dst_ip: 10.0.0.2}}", packet, ipv4(segment, {"10.0.0.1", "10.0.0.2"})},
      {"{set: {dst_ip: 10.1.0.0/16}}", ipv4(datagram, {.options = options}),
       ipv4(datagram, {.dst = "10.1.100.1", .options = options})},
      {"{set: {src_ip: 10.0.0.1}}", ipv4(icmp(8)), ipv4(icmp(8), {.src = "10.0.0.1"})},
      {"{set: {src_ip: 10.0.0.1, dst_port: 9}}", ipv4({6, "0123456789abcdef01234567"}, {.fragment = 9}),
       ipv4({6, "0123456789abcdef01234567"}, {.src = "10.0.0.1", .fragment = 9})},
      {"{set: {src_ip: 10.0.0.1}}", ipv6(segment), ipv6(segment)},
      {"{set: {src_ip: 'fe80::7'}}", ipv6(icmpv6(128)), ipv6(icmpv6(128), {.src = "fe80::7"})},
      {"{set: {dst_ip: 'fd00::/16'}}", routed("2001:db8::2"), routed("fd00:db8::2")},
      {"{set: {src_port: 53, dst_port: https, tcp_flags: -syn+fin}}", packet,
       ipv4(tcp(53, 443, 0x11, "odd"))},
      {"{set: {dst_port: 9}}", ipv6(datagram), ipv6(udp(1, 9, "odd"))},
      {"{set: {dscp: 46, ip_ttl: 9}}", ipv4(segment, {.tos = 0x11}), ipv4(segment, {.tos = 0xb9, .ttl = 9})},
      {"{set: {dscp: ef}}, dec_ttl", ipv6(segment, {.tos = 2}), ipv6(segment, {.tos = 0xba, .ttl = 63})},
      {"{set: {ip_tos: 1}}, dec_ttl", packet, ipv4(segment, {.tos = 1, .ttl = 63})},
      {"{set: {icmp_type: 0}}", ipv4(icmp(8)), ipv4(icmp(0))},
      {"{set: {icmp_type: 1, icmp_code: 4}}", ipv6(icmpv6(128)), ipv6(icmpv6(1, 4))},
      {"{set: {arp_op: reply, arp_sip: 10.0.0.1, arp_tip: 10.0.0.2}}, dec_ttl", arp(1),
       arp(2, "10.0.0.1", "10.0.0.2")},
      {"{set: {ipv6_label: 0xf0001/0xf000f}}", ipv6(segment, {.tos = 0xa5, .label = 0x12346}),
       ipv6(segment, {.tos = 0xa5, .label = 0xf2341})},
      {"{set: {ipv6_label: 1}}", packet, packet},
      {"{set: {mpls_label: 7, ip_ttl: 1}}", mpls(100, packet), mpls(7, ipv4(segment, {.ttl = 1}))},
      {"{set: {dst_ip: 10.0.0.2, dst_port: 9}}, dec_ttl", pppoe(5, packet, true),
       pppoe(5, ipv4(tcp(1, 9, 0x12, "odd"), {.dst = "10.0.0.2", .ttl = 63}), true)},
      {"dec_ttl", mpls(1, packet), {0x8847, from_hex("0000113f") + packet.bytes}},
      {"{push_mpls: 100}", packet, mpls(100, packet)},
      {"{push_mpls: 1}, {push_mpls: {label: 2, tc: 7, ttl: 9}}, dec_ttl",
       packet,
       {0x8847, from_hex("00002e0800001140") + packet.bytes}},
      {"pop_mpls, dec_ttl", mpls(100, ipv6(segment)), ipv6(segment, {.ttl = 63})},
      {"{push_mpls: 1}, pop_mpls, {pop_mpls: ipv4}, pop_mpls", mpls(100, packet), packet}};
  for (const auto& [actions, before, after] : cases) {
    for (const EthernetHeader& link : {EthernetHeader{}, {.vlans = {7}}, {.vlans = {7, 8}}})
      EXPECT_EQ(rewritten(actions, ethernet(before, link)), ethernet(after, link)) << actions;
  }
  const char* const link =
      "{set: {dst_mac: 0a:00:00:00:00:09, src_mac: '0e:00:00:00:00:00/8', vlan_id: 5, vlan_prio: 1, "
      "cvlan_id: 6}}";
  EXPECT_EQ(rewritten(link, ethernet(packet, {.vlans = {0xe007, 0xe008}})),
            ethernet(packet, {0x0a0000000009, 0x0e0000000001, {0x2005, 0xe006}}));
  EXPECT_EQ(rewritten(link, ethernet(packet)), ethernet(packet, {0x0a0000000009, 0x0e0000000001}));
}

TEST(Rewrite, PppoeAndLabelsAreNotTakenForTags) {
  const Layer packet = ipv4(udp(1, 2));
  const Layer changed = ipv4(udp(1, 9));
  for (const auto& [before, after] : {std::pair(pppoe(5, packet), pppoe(5, changed)),
                                      {mpls(1, mpls(2, packet)), mpls(1, mpls(2, changed))}}) {
    EXPECT_EQ(rewritten("{set: {vlan_id: 5, cvlan_id: 6}}, pop_vlan", ethernet(before)), ethernet(before));
    EXPECT_EQ(rewritten("{push_vlan: 7}, {set: {dst_port: 9}}", ethernet(before)),
              ethernet(after, {.vlans = {7}}));
    EXPECT_EQ(rewritten("pop_vlan, {set: {dst_port: 9}}", ethernet(before, {.vlans = {7}})), ethernet(after));
  }
}

TEST(Rewrite, TunnelsForIpLeavePppoeAndLabelsBehind) {
  const Layer packet = ipv4(udp(1, 2));
  const char* const push = "{push_ipip: {src_ip: 10.0.0.1, dst_ip: 10.0.0.2}}";
  const Bytes wrapped = rewritten(push, ethernet(packet, {.vlans = {7}}));
  const Layer outer{0x0800, wrapped.substr(18)};
  for (const auto& [inside, around] :
       {std::pair(pppoe(5, packet), pppoe(5, outer)), {mpls(1, packet), mpls(1, outer)}}) {
    EXPECT_EQ(rewritten(push, ethernet(inside, {.vlans = {7}})), wrapped);
    EXPECT_THAT(rewritten("pop_tunnel", ethernet(around, {.vlans = {7}})),
                testing::StartsWith(ethernet(packet, {.vlans = {7}})));
  }
}

uint16_t slow_checksum(ByteView bytes) {
  uint32_t sum = 0;
  for (size_t at = 0; at < bytes.size(); ++at)
    sum += static_cast<uint8_t>(bytes[at]) << (at % 2 == 0 ? 8 : 0);
  return sum == 0 ? 0xffff : 0xfffe - (sum - 1) % 0xffff;
}

TEST(Rewrite, NoCarryIsLost) {
  Bytes header = from_hex("4500003c8e80000040040000c0000201c633640a");
  auto* const ip = reinterpret_cast<uint8_t*>(header.data());
  seal_ipv4_header(ip);
  EXPECT_EQ(load_be16(ip + 10), 0xfffe);

  InForce rules(acting("dec_ttl, {set: {src_ip: 255.255.0.0}}"));
  Feeder feeder(rules.policy);
  for (uint32_t id = 0; id <= 0xffff; ++id) {
    store_be16(ip + 4, id);
    seal_ipv4_header(ip);
    ASSERT_EQ(slow_checksum(header), 0) << id;
    feeder.add(ethernet({0x0800, header + Bytes(40, 0)}));
    if (!feeder.is_full()) continue;
    const Burst& burst = feeder.send();
    for (const uint8_t* frame : burst.data)
      ASSERT_EQ(slow_checksum({reinterpret_cast<const char*>(frame) + 14, 20}), 0) << id;
  }
  std::mt19937 random(1);
  for (Bytes bytes; bytes.size() < 1500; bytes += static_cast<char>(random() | 0xf0)) {
    uint8_t field[2];
    Checksum().add(bytes.data(), bytes.size()).store(field);
    ASSERT_EQ(load_be16(field), slow_checksum(bytes));
  }
}

TEST(Rewrite, UdpKeepsNoChecksumAndNeverLosesOne) {
  const Bytes without = ethernet(ipv4(udp(1, 2))).replace(40, 2, 2, '\0');
  EXPECT_EQ(rewritten("{set: {src_ip: 10.0.0.1, dst_port: 9}}", without).substr(40), Bytes(2, '\0'));
  // With this port the sum comes to zero.
  const Bytes frame = ethernet(ipv4(udp(1, 0)));
  EXPECT_EQ(rewritten(fmt::format("{{set: {{dst_port: {}}}}}", load_be16(&frame[40])), frame).substr(40),
            "\xff\xff");
}

TEST(Rewrite, TheLastHopOfARouteKeepsTheTransportChecksum) {
  const Bytes four = ethernet(ipv4(tcp(1, 2), {.options = from_hex("01830704c0000209")}));
  const Bytes six = ethernet(ipv6(extension(43, tcp(1, 2)))).replace(57, 1, 1, '\1');
  for (const Bytes& frame : {four, six}) {
    const Bytes after = rewritten("{set: {dst_ip: 10.0.0.1}}, {set: {dst_ip: '::1'}}", frame);
    EXPECT_NE(after, frame);
    EXPECT_EQ(after.substr(after.size() - 20), frame.substr(frame.size() - 20));
  }
}

TEST(Rewrite, WhatCannotBeDoneIsANamedDrop) {
  const std::tuple<const char*, Layer, DropCause> cases[] = {
      {"dec_ttl", ipv4(udp(1, 2), {.ttl = 1}), DropCause::TtlExpired},
      {"dec_ttl", ipv6(udp(1, 2), {.ttl = 0}), DropCause::TtlExpired},
      {"{push_mpls: 1}", arp(1), DropCause::NotIp},
      {"{push_mpls: 1}", pppoe(1, ipv4(udp(1, 2))), DropCause::NotIp},
      {"pop_mpls", mpls(1, arp(1)), DropCause::NotIp},
      {"{set: {dst_port: 1}}", ipv4(sctp(1, 2), {.fragment = 0x2000}), DropCause::CannotRewrite}};
  for (const auto& [actions, layer, cause] : cases) {
    InForce rules(acting(actions));
    EXPECT_EQ(Feeder(rules.policy).send(ethernet(layer)),
              std::pair(std::string_view("drop"), ethernet(layer)))
        << actions;
    EXPECT_EQ(rules.dropped_for(cause), 1) << actions;
  }
}

TEST(Rewrite, AMarkLastsForItsPacketAlone) {
  InForce rules(two_ports(R"(stages:
- {name: a, rules: [{match: {dst_port: 1}, actions: [{mark: 0x1f}, {mark: 0x20/0xf0}], verdict: next}]}
- {name: b, rules: [{match: {mark: 0x2f}, verdict: drop}, {match: {mark: 0}, verdict: tx}]})"));
  Feeder feeder(rules.policy);
  EXPECT_EQ(feeder.send(ethernet(ipv4(udp(1, 1)))).first, "drop");
  EXPECT_EQ(feeder.send(ethernet(ipv4(udp(1, 2)))).first, "tx");
}

TEST(ActionText, PrintsWhatReadsBackTheSame) {
  const Config first =
      acting(R"({set: {dscp: 4, src_ip: '::1', dst_mac: broadcast, mark: 3}}, {mark: 1/3}, dec_ttl,
      {push_mpls: {label: 1, tc: 2, ttl: 3}}, pop_mpls, {pop_mpls: arp}, {mirror: lan}, {mirror: [lan, wan]}, pop_tunnel, {pop_tunnel: GRE},
      {push_vxlan: {vni: 0, src_ip: '::1', dst_ip: '::2', checksum: false, dst_port: 8472, dscp: inherit, src_mac: 02:00:00:00:00:07}},
      {push_gre: {key: 0, payload: ip, src_ip: 10.0.0.1, dst_ip: 10.0.0.2, df: false, ttl: 3, dscp: 9, mtu: 1400, dst_mac: broadcast}})");
  const std::string text = print_actions(first.rules[0][0].treatment->actions);
  EXPECT_EQ(*acting(text.substr(1, text.size() - 2)).rules[0][0].treatment, *first.rules[0][0].treatment)
      << text;
}

TEST(ActionText, MistakesGetTheirPlaceAndCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"{set: {ip_proto: 6}}", "f:3:8: 'ip_proto' is not a field that can be set"},
      {"{set: {dst_port: 1-2}}", "f:3:18: dst_port: expected one value"},
      {"{set: {dst_ip: 10.0.0.1/24}}", "f:3:16: dst_ip: '10.0.0.1/24' has bits outside its mask"},
      {"{set: {dscp: 1, ip_tos: 4}}", "f:3:17: ip_tos is set twice"},
      {"{set: {dscp: 64}}", "expected a number from 0 to 63"},
      {"{mirror: [wan, lam]}", "f:3:16: unknown port 'lam'; did you mean 'lan'?"},
      {"{push_mpls: 1048576}", "from 0 to 1048575"},
      {"{push_vxlan: {src_ip: 10.0.0.1, dst_ip: 10.0.0.2}}", "push_vxlan needs `vni`"},
      {"{push_ipip: {src_ip: 10.0.0.1, dst_ip: '::1'}}", "f:3:40: src_ip and dst_ip must both be"},
      {"{push_ipip: {vni: 1}}", "f:3:14: unknown key 'vni' in push_ipip"},
      {"{pop_tunnel: vxlen}", "did you mean 'vxlan'?"}};
  for (const auto& each : cases)
    EXPECT_THAT(input_error([&] { acting(each.first); }), HasSubstr(each.second));
  EXPECT_THAT(input_error([] { two_ports("host: [{mark: 1}]"); }),
              HasSubstr("f:2:8: `host` comes before any stage"));
  EXPECT_THAT(input_error([] { two_ports("malformed: {forward: [wan, lan]}"); }),
              HasSubstr("f:2:12: `malformed` can"));
}

TEST(Outputs, ACopyIsOfTheFrameAsItIsThen) {
  InForce rules(two_ports(R"(stages:
- {name: s, rules: [{match: {dst_port: 1}, actions: [{mirror: lan}, dec_ttl], verdict: {forward: [wan, lan]}}]}
default: {forward: [lan, wan]})"));
  const Bytes frame = ethernet(ipv4(udp(1, 1)));
  const Bytes older = ethernet(ipv4(udp(1, 1), {.ttl = 63}));
  const Bytes other = ethernet(arp(1));
  EXPECT_THAT(rules.replay({frame, other})[0], HasSubstr(R"("copies":["lan","lan"])"));
  EXPECT_THAT(rules.replayed("forward-lan.pcap"), ElementsAre(frame, older, other));
  EXPECT_THAT(rules.replayed("forward-wan.pcap"), ElementsAre(older, other));
  EXPECT_EQ(rules.policy.totals().copies.packets, 3);
  EXPECT_EQ(rules.policy.totals().received.packets, 2);
}

TEST(Outputs, FlowsSpreadByWeightAndBothWaysAlike) {
  InForce rules(two_ports("default: {forward: {one_of: [wan, lan, lan, lan]}}"));
  EXPECT_EQ(print_verdict(rules.policy.layout().unmatched), "{forward: {one_of: [wan, lan, lan, lan]}}");
  Feeder feeder(rules.policy);
  unsigned to_lan = 0;
  for (uint16_t port = 0; port < 4000; ++port) {
    feeder.add(ethernet(port % 2 == 0 ? ipv4(tcp(port, 80), {"10.0.0.1", "10.0.0.2"})
                                      : ipv6(tcp(port, 80), {"::1", "::2"})));
    feeder.add(ethernet(port % 2 == 0 ? ipv4(tcp(80, port), {"10.0.0.2", "10.0.0.1"})
                                      : ipv6(tcp(80, port), {"::2", "::1"})));
    const Burst& burst = feeder.send();
    ASSERT_EQ(burst.out_port[0], burst.out_port[1]);
    to_lan += burst.out_port[0];
  }
  EXPECT_NEAR(to_lan, 3000, 100);
}

TEST(Outputs, OnlyTheFlowsOfAPortThatIsDownMove) {
  struct Links final : CopySink {
    void send_copies(const Burst& /*burst*/, PacketMask /*packets*/, PortIndex /*port*/) noexcept override {}
    bool is_up(PortIndex port) const noexcept override { return (down >> port & 1) == 0; }
    unsigned down = 0;
  } links;
  InForce rules(
      parse_config("ports: [{name: a, iface: a}, {name: b, iface: b}, {name: c, iface: c}]\n"
                   "default: {forward: {one_of: [a, b, c]}}",
                   "three"));
  Worker worker(rules.policy, 0);
  const auto burst = std::make_unique<Burst>();
  const auto way_of = [&](uint16_t port, unsigned down) {
    Bytes frame = ethernet(ipv4(tcp(port, 80)));
    burst->size = 1;
    burst->copies = &links;
    burst->set_frame(0, reinterpret_cast<uint8_t*>(frame.data()), frame.size(), frame.size());
    links.down = down;
    worker.process(*burst);
    return burst->out_port[0];
  };
  unsigned flows[3] = {};
  for (uint16_t port = 0; port < 3000; ++port) {
    const PortIndex usual = way_of(port, 0);
    const PortIndex now = way_of(port, 0b010);
    ASSERT_TRUE(usual == 1 || now == usual);
    ASSERT_EQ(way_of(port, 0b111), usual);
    ++flows[now];
  }
  EXPECT_EQ(flows[1], 0);
  EXPECT_NEAR(flows[0], 1500, 100);
}

}  // namespace
}  // namespace weir::test
