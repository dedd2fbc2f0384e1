#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/cls/u32/rig.h"
#include "tests/support/frames.h"
#include "weir/config/loose_tables.h"

namespace weir::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

Bytes udp_to(uint16_t port, const Ipv4Header& header = {}) { return ethernet(ipv4(udp(1024, port), header)); }

void put(StageRig& rig, const std::vector<std::string>& rules) { ASSERT_TRUE(rig.edit(rules).empty()); }

TEST(U32, TagsDoNotHideThePacket) {
  StageRig rig;
  put(rig, {"{name: source, match: [{at: 12, value: 192.0.2.1}], verdict: drop}"});
  const Layer packet = ipv4(udp(1, 2));
  EXPECT_THAT(rig.winners({ethernet(packet), ethernet(packet, {.vlans = {100}}),
                           ethernet(packet, {.vlans = {200, 100}})}),
              Each("source"));
}

TEST(U32, NetworkIsTheStartOfPppoeOrTheLabelsAndIpLiesBehindThem) {
  const Layer packet = ipv4(udp(1, 53));
  const std::vector<Bytes> frames = {ethernet(packet), ethernet(pppoe(7, packet)),
                                     ethernet(mpls(7, packet), {.vlans = {5}}), ethernet(arp(1))};
  const auto taken_by = [&](const std::string& keys) {
    StageRig rig;
    put(rig, {"{name: r, verdict: drop, " + keys + "}"});
    std::string taken;
    for (const std::string& winner : rig.winners(frames)) taken += winner == "r" ? 'x' : '.';
    return taken;
  };
  EXPECT_EQ(taken_by("eth_type: ipv4"), "x...");
  EXPECT_EQ(taken_by("tagged: true"), "..x.");
  EXPECT_EQ(taken_by("eth_type: pppoe, match: {at: 2, size: 2, value: 7}"), ".x..");
  EXPECT_EQ(taken_by("match: {from: ip, at: 12, value: 192.0.2.1}"), "xxx.");
  EXPECT_EQ(taken_by("match: {from: ip, at: 0, size: 1, value: 0, mask: 0}"), "xxx.");
  EXPECT_EQ(taken_by("eth_type: mpls, match: {from: transport, at: 2, size: 2, value: 53}"), "..x.");
}

TEST(U32, TransportKeysLieBehindOptionsAndExtensionsButNotInLaterFragments) {
  StageRig rig;
  put(rig, {"{name: dns, match: {from: transport, at: 2, size: 2, value: 53}, verdict: drop}"});
  const Layer query = udp(1024, 53);
  EXPECT_THAT(rig.winners({udp_to(53, {.fragment = 3}), ethernet(ipv6(ipv6_fragment(3, false, query))),
                           ethernet(arp(53)), udp_to(53 << 8)}),
              Each("none"));
  EXPECT_THAT(
      rig.winners({udp_to(53, {.options = Bytes(8, 1)}), ethernet(ipv6(extension(0, extension(60, query)))),
                   udp_to(53, {.fragment = 0x2000})}),
      Each("dns"));
  EXPECT_EQ(rig.winner(udp_to(80, {.fragment = 3})), "dns");  // now that its first has come
}

TEST(U32, ReadingPastThePacketIsNoMatchAndLaterRulesGetTheirTurn) {
  StageRig rig;
  put(rig, {"{name: word, match: {from: payload, at: 0, value: 0, mask: 0xff000000}, verdict: drop}",
            "{name: before, match: {at: -15, size: 1, value: 0, mask: 0}, verdict: drop}",
            "{name: byte, match: {from: payload, at: 0, size: 1, value: 0}, verdict: drop}"});
  const auto carrying = [](size_t size) { return ethernet(ipv4(udp(1, 2, Bytes(size, 0)))); };
  EXPECT_THAT(rig.winners({carrying(0), carrying(3), carrying(4)}), ElementsAre("none", "byte", "word"));
}

TEST(U32, OrderSurvivesTheFastLookupAndOnlyTheWinnerCounts) {
  StageRig rig;
  const auto ports = [](const char* name, unsigned value, unsigned mask) {
    return fmt::format(
        "{{name: {}, match: [{{at: 12, value: 192.0.2.0/24}}, {{at: 20, value: {}, mask: {}}}], verdict: "
        "drop}}",
        name, value, mask);
  };
  put(rig, {ports("low", 128, 0xffc0), ports("high", 192, 0xffc0), ports("any", 0, 0),
            ports("exact", 250, 0xffff)});
  EXPECT_EQ(rig.winner(udp_to(250)), "high");
  EXPECT_EQ(rig.packets("high"), 1U);
  EXPECT_EQ(rig.packets("low") + rig.packets("any") + rig.packets("exact"), 0U);
}

TEST(U32, RulesInLinkedTablesCountAndChangeLive) {
  StageRig rig;
  put(rig, {"{name: udp, match: {at: 9, size: 1, value: 17}, link: ports, offset: {at: 0, mask: 0x0f00, "
            "shift: 6}}",
            "{name: dns, table: ports, match: {from: nexthdr, at: 2, size: 2, value: 53}, verdict: drop}",
            "{name: rest, verdict: pass}"});
  const std::vector<Bytes> frames = {udp_to(53), udp_to(53, {.options = Bytes(4, 1)}), udp_to(123)};
  EXPECT_THAT(rig.winners(frames), ElementsAre("dns", "dns", "rest"));
  put(rig, {"{name: ntp, table: ports, match: {from: nexthdr, at: 2, size: 2, value: 123}, verdict: drop}"});
  EXPECT_THAT(rig.winners(frames), ElementsAre("dns", "dns", "ntp"));
  EXPECT_EQ(rig.packets("dns"), 4U);
  ASSERT_TRUE(rig.edit({}, {"udp"}).empty());
  EXPECT_THAT(rig.winners(frames), Each("rest"));
}

TEST(U32, LinksNestEightDeepAndALoopAborts) {
  StageRig rig;
  put(rig, {"{name: l0, link: t1}", "{name: deep, table: t8, verdict: drop}"});
  for (int n = 1; n < 8; ++n) put(rig, {fmt::format("{{name: l{0}, table: t{0}, link: t{1}}}", n, n + 1)});
  EXPECT_EQ(rig.winner(udp_to(1)), "deep");
  put(rig, {"{name: loop, priority: 1, table: t8, link: t1}"});
  EXPECT_EQ(rig.winner(udp_to(1)), "aborted");
  EXPECT_EQ(rig.packets("loop"), 1U);
}

TEST(U32, APacketFollowsABoundedNumberOfLinks) {
  StageRig rig;
  std::vector<std::string> rules = {"{name: last, priority: 2000, verdict: drop}"};
  for (int n = 0; n < 256; ++n) rules.push_back(fmt::format("{{name: l{}, link: empty}}", n));
  put(rig, rules);
  EXPECT_EQ(rig.winner(udp_to(1)), "last");
  put(rig, {"{name: more, link: empty}"});
  EXPECT_EQ(rig.winner(udp_to(1)), "aborted");
}

TEST(U32Text, AValueMeansTheSameHoweverItIsWritten) {
  const auto with = [](const std::string& key) { return encode_u32("{match: " + key + ", verdict: drop}"); };
  EXPECT_EQ(with("{at: 20, value: 53}"), with("[{at: '20', value: 053, from: Network, size: 4}]"));
  EXPECT_EQ(with("{at: 20, value: 53}"), with("{at: 0x14, value: \"0x35\", mask: 0xffffffff}"));
  EXPECT_EQ(with("{at: 12, value: 10.1.2.3/16}"), with("{at: 12, value: 0x0a010000, mask: 255.255.0.0}"));
}

TEST(U32Text, TablesWithOneEndAreWarnedOf) {
  const Config config = parse_config(R"(version: 1
ports: [{name: wan, iface: eth0}]
stages:
  - name: raw
    type: u32
    rules:
      - {link: sound}
      - {table: sound, link: prots}
      - {table: ports, link: deeper}
      - {table: ports, verdict: drop}
      - {table: deeper, verdict: drop})",
                                     "f");
  EXPECT_THAT(loose_table_warnings(config),
              ElementsAre(HasSubstr("f:8:9: warning: the table 'prots' has no rules"),
                          HasSubstr("f:9:9: warning: the table 'ports' is reached by no"),
                          HasSubstr("f:11:9: warning: the table 'deeper' is reached by no")));
}

TEST(U32Text, MistakesGetTheirPlaceAndCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"match: {at: 0, size: 2, value: 70000}", "f:1:48: value: '70000' is not a number from 0 to 0xffff"},
      {"match: {at: 0, value: 0x100000000}", "from 0 to 0xffffffff"},
      {"match: {at: 40000, value: 0}", "from -32768 to 32767"},
      {"match: {from: link, at: -1, value: 0}", "from 0 to 32767"},
      {"match: {from: trnsport, at: 0, value: 0}", "did you mean 'transport'"},
      {"match: {at: 0, value: 0, maks: 1}", "did you mean 'mask'"},
      {"match: {at: 0, size: 3, value: 0}", "1, 2 or 4"},
      {"match: {at: 0}", "needs `value`"},
      {"match: {at: 0, value: }", "`value` needs a value"},
      {"match: {at: 0, value: 1/0xff}", "under `mask`"},
      {"match: [tcp]", "must be a mapping"},
      {"match: [{at: 8, value: 0x00060000, mask: 0x00ff0000}, {at: 9, size: 1, value: 17}]",
       "contradicts the one at 8"},
      {"match: {at: 8, value: 1, mask: 0xff000000}", "0x1 has bits outside the mask 0xff000000"},
      {"eth_type: arp, match: {from: transport, at: 0, value: 0}", "no packet can match"},
      {"eth_type: lldp, link: t, hashkey: {from: payload, at: 0, mask: 1}", "no packet can match"},
      {"eth_type: 0x8100", "tagged: true"},
      {"bucket: 1", "name one with `table`"},
      {"table: t, bucket: 256", "from 0 to 255"},
      {"hashkey: {at: 0, mask: 1}", "name one with `link`"},
      {"link: t, hashkey: {at: 0, mask: 1, divisor: 3}", "power of two"},
      {"link: t, offset: {mask: 1}", "needs `at`"},
  };
  for (const auto& [keys, message] : cases)
    EXPECT_THAT(u32_error(fmt::format("{{verdict: drop, {}}}", keys)), HasSubstr(message));
  EXPECT_THAT(u32_error("{match: {at: 0, value: 0}}"), HasSubstr("needs `verdict`"));
  EXPECT_THAT(u32_error("{link: t, actions: [swap_mac]}"), HasSubstr("needs `verdict`"));

  std::string many;
  for (int at = 0; at < 129; ++at) many += fmt::format("{{at: {}, value: 0}},", at);
  EXPECT_THAT(u32_error("{verdict: drop, match: [" + many + "]}"), HasSubstr("at most 128 keys"));
}

}  // namespace
}  // namespace weir::test
