// Packets that do not fit their way out: errors, fragments, and the segment size of SYNs.
#include <fmt/core.h>

#include <random>

#include "tests/modules/rig/hop.h"
#include "weir/replay/explain.h"

namespace weir::test {
namespace {

using testing::IsEmpty;
using testing::SizeIs;

constexpr uint16_t kDf = 0x4000;
const std::string kEnds = "src_ip: 10.0.0.1, dst_ip: 10.0.0.2";
const std::string kEnds6 = "src_ip: 'fd00::1', dst_ip: 'fd00::2'";

Config forwarding(const std::string& actions, const std::string& verdict = "{forward: lan}",
                  const std::string& more = "") {
  return two_ports(more + "stages: [{name: s, rules: [{name: r, actions: [" + actions +
                   "], verdict: " + verdict + "}]}]");
}

Layer packet_of(size_t size, uint16_t fragment = kDf) {
  return ipv4(udp(1, 2, counting_bytes(size - 28)), {.fragment = fragment});
}
Layer packet6_of(size_t size) { return ipv6(udp(1, 2, counting_bytes(size - 48))); }

// For one of those two.
Bytes too_big_error(const Layer& packet, uint32_t mtu, std::vector<uint16_t> vlans = {}) {
  const bool is_ipv6 = packet.type == 0x86dd;
  Layer error = is_ipv6 ? icmpv6(2) : icmp(3, 4);
  error.bytes = error.bytes.substr(0, 4) + big_endian(mtu, 4) + packet.bytes.substr(0, is_ipv6 ? 1232 : 548);
  return ethernet(is_ipv6 ? ipv6(error, {.src = "2001:db8::2", .dst = "2001:db8::1"})
                          : ipv4(error, {.src = "198.51.100.1", .dst = "192.0.2.1"}),
                  {.dst = 0x020000000001, .src = 0x020000000002, .vlans = std::move(vlans)});
}

// pop_tunnel checks the lengths and checksums of UDP and GRE.
std::vector<Bytes> unwrapped(std::vector<Bytes> frames) {
  InForce rules(acting("pop_tunnel"));
  Feeder feeder(rules.policy);
  for (Bytes& frame : frames) {
    EXPECT_TRUE(holds_ipv6(frame) || Checksum().add(&frame[14], 20).is_valid());
    const auto [verdict, inner] = feeder.send(frame);
    EXPECT_EQ(verdict, "pass");
    frame = inner;
  }
  return frames;
}

TEST(Mtu, TheErrorQuotesThePacketAsItArrivedWhateverWasDoneToIt) {
  const std::pair<std::string, uint32_t> cases[] = {
      {"", 0},
      {"dec_ttl, {set: {dst_ip: 10.1.1.1, dst_port: 9, ip_tos: 8, src_mac: '02:00:00:00:09:09'}}, "
       "{push_vlan: 3}",
       0},
      {"{snat: {ip: 203.0.113.1, port: 5000-6000}}, {dnat: {ip: 10.2.2.2, port: 7}}", 0},
      {"{push_mpls: 5}", 4},
      {"{push_ipip: {" + kEnds + "}}", 20},
      {"dec_ttl, {push_gre: {" + kEnds6 + ", payload: ip}}, {push_gue: {" + kEnds + "}}", 44 + 32}};
  for (const auto& [actions, overhead] : cases) {
    SCOPED_TRACE(actions);
    InForce rules(forwarding(actions));
    Hop hop(rules.policy);
    hop.mtus[kLan] = 1400;
    const uint32_t room = 1400 - overhead;
    // The second time round, NAT knows the connection.
    for (int lap = 0; lap < 2; ++lap) {
      hop.send({ethernet(packet_of(room)), ethernet(packet_of(room + 1), {.vlans = {7}}),
                ethernet(packet6_of(room)), ethernet(packet6_of(1500))});
      EXPECT_THAT(hop.take(kLan), SizeIs(2));
      EXPECT_THAT(hop.take(kWan), ElementsAre(too_big_error(packet_of(room + 1), room, {7}),
                                              too_big_error(packet6_of(1500), room)));
    }
  }
}

TEST(Mtu, AnAnswerThatNatHasTranslatedIsQuotedUntranslated) {
  InForce rules(two_ports(R"(stages: [{name: s, rules: [
      {match: {in_port: lan}, actions: [{snat: {ip: 198.51.100.1, port: 2}}], verdict: {forward: wan}},
      {match: {ct_state: established}, verdict: {forward: lan}}]}])"));
  Hop hop(rules.policy);
  hop.mtus[kLan] = 1000;
  hop.send({ethernet(ipv4(udp(77, 1), {.src = "10.0.0.9", .dst = "192.0.2.1"}))}, kLan);
  ASSERT_THAT(hop.take(kWan), SizeIs(1));
  hop.send({ethernet(packet_of(1200))});
  EXPECT_THAT(hop.take(kWan), ElementsAre(too_big_error(packet_of(1200), 1000)));
}

TEST(Mtu, EveryWayOutAnswersOnceOrFragments) {
  for (const auto& [actions, verdict] :
       {std::pair("", "{forward: [lan, lan]}"), {"{mirror: lan}", "{forward: lan}"}}) {
    InForce rules(forwarding(actions, verdict));
    Hop hop(rules.policy);
    hop.mtus[kLan] = 600;
    const Bytes frame = ethernet(packet_of(1500, 0));
    hop.send({ethernet(packet_of(1500)), frame});
    EXPECT_THAT(hop.take(kWan), ElementsAre(too_big_error(packet_of(1500), 600)));
    const std::vector<Bytes> sent = hop.take(kLan);
    ASSERT_THAT(sent, SizeIs(6));
    EXPECT_EQ(joined({sent.begin(), sent.begin() + 3}), ip_payload(frame));
    EXPECT_EQ(joined({sent.begin() + 3, sent.end()}), ip_payload(frame));
  }
}

TEST(Mtu, WhatMayNotBeAnsweredIsNot) {
  const Bytes fill(1400, 'x');
  Layer error = icmp(11);
  Layer error6 = icmpv6(1);
  error.bytes += fill;
  error6.bytes += fill;
  Bytes damaged = ethernet(packet_of(1500));
  Bytes damaged_without_df = ethernet(packet_of(1500, 0));
  ++damaged[22];
  ++damaged_without_df[22];
  const std::vector<Bytes> frames = {ethernet(ipv4(error, {.fragment = kDf})),
                                     ethernet(ipv6(error6)),
                                     ethernet(packet_of(1500, kDf | 100)),
                                     ethernet(packet_of(1500), {.dst = 0xffffffffffff}),
                                     ethernet(ipv4(udp(1, 2, fill), {.dst = "224.0.0.9", .fragment = kDf})),
                                     ethernet(ipv4(udp(1, 2, fill), {.src = "0.0.0.0", .fragment = kDf})),
                                     ethernet(ipv6(udp(1, 2, fill), {.src = "::"})),
                                     ethernet({0x88b5, fill}),
                                     damaged,
                                     damaged_without_df};
  InForce rules(forwarding(""));
  Hop hop(rules.policy);
  hop.mtus[kLan] = 1300;
  hop.send(frames);
  EXPECT_EQ(hop.too_big, frames);
  EXPECT_THAT(hop.sent[kWan], IsEmpty());
}

TEST(Mtu, ErrorsAreLimitedAndOneSenderLeavesSomeForOthers) {
  InForce rules(forwarding("", "{forward: lan}", "icmp: {pps: 100}\n"));
  Hop hop(rules.policy);
  hop.mtus[kLan] = 1300;
  hop.send(std::vector(300, ethernet(packet_of(1400))));
  EXPECT_THAT(hop.take(kWan), SizeIs(50));
  std::vector<Bytes> others;
  for (int n = 0; n < 200; ++n) others.push_back(frame_from(fmt::format("2001:db8::1:{}", n), 1400));
  hop.send(others);
  EXPECT_THAT(hop.take(kWan), SizeIs(50));
  hop.now += kSecond / 10;
  hop.send(others);
  EXPECT_THAT(hop.take(kWan), SizeIs(10));
  EXPECT_EQ(rules.policy.totals().hop_events[static_cast<unsigned>(HopEvent::Limited)], 700 - 110);
}

TEST(Mtu, FragmentsOfFragmentsJoinAgainAndOnlyCopiedOptionsRepeat) {
  // No-operation, record route, router alert, loose source route, and the end.
  const Bytes options = from_hex(
      "01070704000000009404000083070800000000"
      "00");
  const Bytes copied = from_hex(
      "9404000083070800000000"
      "00");
  std::mt19937 random(1);
  InForce rules(forwarding(""));
  Hop hop(rules.policy);
  for (int round = 0; round < 200; ++round) {
    const bool has_options = round % 2 == 0;
    const Bytes frame = ethernet(
        ipv4(udp(1, 2, counting_bytes(1400 + random() % 4000)), {.options = has_options ? options : ""}));
    hop.mtus[kLan] = 700 + random() % 700;
    hop.send({frame});
    hop.mtus[kLan] = 300 + random() % 400;
    hop.send(hop.take(kLan));
    const std::vector<Bytes> pieces = hop.take(kLan);
    ASSERT_THAT(hop.too_big, IsEmpty());
    ASSERT_EQ(joined(pieces), frame.substr(has_options ? 54 : 34));
    for (const Bytes& piece : pieces) {
      const bool is_first = (half_at(piece, 20) & 0x1fff) == 0;
      ASSERT_EQ(piece.substr(34, (piece[14] & 0xf) * 4 - 20), !has_options ? ""
                                                              : is_first   ? options
                                                                           : copied);
    }
  }
}

TEST(Mtu, TunnelsCarryFragmentsOfWhatTheyCannotCarryWhole) {
  const Bytes frame = ethernet(packet_of(1500, 0));
  for (const std::string& ends : {kEnds, kEnds6}) {
    for (const char* push : {"push_vxlan: {vni: 1", "push_geneve: {vni: 1, checksum: true",
                             "push_gre: {key: 1", "push_ipip: {df: false", "push_gue: {ttl: 9"}) {
      for (const uint32_t mtu : {200, 1500, 9000}) {
        SCOPED_TRACE(fmt::format("{} {} {}", push, ends, mtu));
        InForce rules(
            forwarding(fmt::format("{{{}, {}, mtu: {}}}}}, {{set: {{ip_ttl: 5}}}}", push, ends, mtu)));
        Hop hop(rules.policy);
        hop.send({frame});
        for (const Bytes& piece : hop.sent[kLan]) EXPECT_LE(piece.size(), 14 + mtu);
        EXPECT_EQ(joined(unwrapped(hop.take(kLan))), ip_payload(frame));
      }
    }
  }
}

TEST(Mtu, ATunnelItselfIsCutForIpv6ThatCannotShrink) {
  for (const std::string& ends : {kEnds, kEnds6}) {
    InForce rules(forwarding("{push_ipip: {" + ends + ", mtu: 1280}}"));
    Hop hop(rules.policy);
    hop.send({ethernet(packet6_of(1281)), ethernet(packet6_of(1280))});
    EXPECT_THAT(hop.sent[kWan], ElementsAre(too_big_error(packet6_of(1281), 1280)));
    EXPECT_EQ(joined(hop.sent[kLan]), packet6_of(1280).bytes);
  }
}

TEST(Mtu, ATunnelItselfIsCutForASenderThatMayNotBeTold) {
  InForce rules(forwarding("{push_gre: {" + kEnds + "}}"));
  Hop hop(rules.policy);
  const Bytes frame = ethernet(mpls(7, packet_of(1496)));
  hop.send({frame});
  EXPECT_EQ(joined(hop.sent[kLan]), from_hex("00006558") + frame);
}

TEST(Mtu, ASenderBehindATunnelIsAnsweredThroughIt) {
  for (const std::string& ends : {kEnds, kEnds6}) {
    for (const char* push : {"push_vxlan: {vni: 1", "push_gre: {payload: ip"}) {
      InForce far_end(acting(fmt::format("{{{}, {}}}}}", push, ends)));
      InForce rules(forwarding("pop_tunnel, dec_ttl, {snat: 203.0.113.1}"));
      Hop hop(rules.policy);
      hop.mtus[kLan] = 1300;
      const Bytes wrapped = Feeder(far_end.policy).send(ethernet(packet_of(1400))).second;
      hop.send({wrapped});
      ASSERT_THAT(unwrapped(hop.sent[kWan]), ElementsAre(too_big_error(packet_of(1400), 1300)));
      const auto [source, size] = holds_ipv6(wrapped) ? std::pair(22, 16) : std::pair(26, 4);
      EXPECT_EQ(hop.sent[kWan][0].substr(source, 2 * size),
                wrapped.substr(source + size, size) + wrapped.substr(source, size));
    }
  }
}

TEST(Mtu, PppoeKeepsItsLengthRight) {
  InForce rules(forwarding(""));
  Hop hop(rules.policy);
  hop.mtus[kLan] = 1000;
  const Bytes frame = ethernet(packet_of(1400, 0));
  hop.send({ethernet(pppoe(9, packet_of(1400, 0))), ethernet(pppoe(9, packet_of(1400)))});
  const auto bare = [](std::vector<Bytes> frames) {
    for (Bytes& each : frames) {
      EXPECT_EQ(half_at(each, 18), each.size() - 20);
      each.replace(12, 10, from_hex("0800"));
    }
    return frames;
  };
  EXPECT_EQ(joined(bare(hop.sent[kLan])), ip_payload(frame));
  EXPECT_THAT(bare(hop.sent[kWan]), ElementsAre(too_big_error(packet_of(1400), 992)));
}

TEST(Mtu, ReplayAndExplainShowWhatWeirMakes) {
  InForce rules(forwarding("{push_vxlan: {vni: 1, mtu: 1500, " + kEnds + "}}"));
  const Bytes refused = ethernet(packet_of(1500));
  const Bytes cut = ethernet(packet_of(1500, 0));
  EXPECT_THAT(rules.replay({refused, cut}),
              ElementsAre(HasSubstr(R"("cause":"too_big","answered":true)"), HasSubstr(R"("fragments":2)")));
  EXPECT_THAT(rules.replayed("tx.pcap"), ElementsAre(too_big_error(packet_of(1500), 1450)));
  EXPECT_THAT(rules.replayed("drop.pcap"), ElementsAre(refused));
  EXPECT_EQ(joined(unwrapped(rules.replayed("forward-lan.pcap"))), ip_payload(cut));
  EXPECT_THAT(explain(rules.policy, "f", {}, {.frame = refused}, ExplainFormat::Text),
              HasSubstr("with the MTU 1450"));
  EXPECT_THAT(explain(rules.policy, "f", {}, {.frame = cut}, ExplainFormat::Json),
              HasSubstr(R"("fragmented":1450)"));
}

Bytes syn_with(bool is_ipv6, const Bytes& options, uint16_t flags = 0x02) {
  Layer segment = tcp(1, 2, flags, options + Bytes(-options.size() % 4, '\0') + "data");
  segment.bytes[12] = static_cast<char>((23 + options.size()) / 4 << 4);
  return ethernet(is_ipv6 ? ipv6(segment) : ipv4(segment));
}
Bytes offering(uint32_t size, size_t behind = 0) {
  return Bytes(behind, '\1') + "\2\4" + big_endian(size, 2);
}

TEST(ClampMss, LowersTheOfferOfSynsAtAnyAlignment) {
  InForce rules(acting("{clamp_mss: 1234}"));
  Feeder feeder(rules.policy);
  for (const bool is_ipv6 : {false, true}) {
    for (size_t behind = 0; behind < 5; ++behind) {
      for (const uint16_t flags : {0x02, 0x12})
        EXPECT_EQ(feeder.send(syn_with(is_ipv6, offering(8961, behind), flags)).second,
                  syn_with(is_ipv6, offering(1234, behind), flags));
    }
    for (const Bytes& same :
         {syn_with(is_ipv6, offering(1233)), syn_with(is_ipv6, offering(1460), 0x10), syn_with(is_ipv6, ""),
          syn_with(is_ipv6, from_hex("0800") + offering(1460)),
          syn_with(is_ipv6, from_hex("00") + offering(1460)), syn_with(is_ipv6, from_hex("01010204"))})
      EXPECT_EQ(feeder.send(same).second, same);
  }
}

TEST(ClampMss, AloneItFitsTheWaysInAndOut) {
  const auto leaving = [](const std::string& actions, uint32_t in, uint32_t out, const Bytes& frame) {
    InForce rules(forwarding(actions, "{forward: lan}",
                             "services: {web: {source: 10.0.0.1, mtu: 1000, backends: [10.0.0.2]}}\n"));
    Hop hop(rules.policy);
    hop.mtus[kWan] = in;
    hop.mtus[kLan] = out;
    hop.send({frame});
    return hop.take(kLan).at(0);
  };
  for (const bool is_ipv6 : {false, true}) {
    const auto fitting = [&](uint32_t mtu) {
      return syn_with(is_ipv6, offering(mtu - (is_ipv6 ? 60 : 40), 1));
    };
    const Bytes syn = fitting(9000);
    EXPECT_EQ(leaving("clamp_mss", 1500, 1400, syn), fitting(1400));
    EXPECT_EQ(leaving("clamp_mss", 1400, 1500, syn), fitting(1400));
    EXPECT_EQ(leaving("clamp_mss", 9216, 9216, syn), syn);
    EXPECT_EQ(
        leaving("clamp_mss", 1500, 1600, ethernet(pppoe(9, {half_at(syn, 12), syn.substr(14)}))).substr(22),
        fitting(1492).substr(14));
    const std::string push = "{push_vxlan: {vni: 1, " + kEnds6;
    EXPECT_THAT(unwrapped({leaving("clamp_mss, " + push + "}}", 1500, 1500, syn)}),
                ElementsAre(fitting(1430)));
    EXPECT_THAT(unwrapped({leaving("clamp_mss, " + push + ", mtu: 1400}}", 1500, 1500, syn)}),
                ElementsAre(fitting(1330)));
    EXPECT_EQ(leaving("pop_tunnel, clamp_mss", 1500, 1500, leaving(push + "}}", 1500, 1500, syn)),
              fitting(1430));
    EXPECT_EQ(leaving("clamp_mss, {balance: web}", 1500, 1500, syn).substr(34), fitting(980).substr(14));
  }
}

}  // namespace
}  // namespace weir::test
