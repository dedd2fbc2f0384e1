// The verdict, on tables that are filled without a kernel.
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include "tests/modules/rig/rig.h"
#include "weir/config/rule_text.h"
#include "weir/control/batch_decoder.h"
#include "weir/control/sent_verdict.h"
#include "weir/modules/route/kernel/mirror.h"
#include "weir/modules/route/table/routes.h"
#include "weir/packet/checksum.h"
#include "weir/replay/explain.h"

namespace weir::test {
namespace {

enum LinkIndex : unsigned { kWan = 2, kLan, kVlan, kInnerVlan, kWireguard };

// Link N has the MAC address 02:00:00:00:00:0N, and its neighbours have 02:00:00:00:01:0N.
constexpr uint64_t own_mac(unsigned link) { return 0x020000000000 + link; }
constexpr uint64_t peer_mac(unsigned link) { return 0x020000000100 + link; }

IpAddress ip(const std::string& text) {
  if (const auto ipv4 = parse_ipv4(text)) return {false, {*ipv4}};
  return {true, address_words(parse_ipv6(text).value(), true)};
}

void describe_gateway(route::Mirror& mirror) {
  const auto link = [](unsigned index, const char* name, unsigned parent = 0, uint32_t tag = 0) {
    return Link{.index = index,
                .name = name,
                .up = true,
                .mtu = index == kInnerVlan ? 1300U : 1500U,
                .address = {2, 0, 0, 0, 0, static_cast<uint8_t>(index)},
                .kind = tag != 0 ? "vlan" : "",
                .parent = parent,
                .vlan_tag = tag};
  };
  KernelSetup setup{.links = {link(kWan, "eth1"), link(kLan, "eth2"),
                              link(kVlan, "eth2.10", kLan, 0x88a8000a),
                              link(kInnerVlan, "eth2.10.20", kVlan, 0x81000014), link(kWireguard, "wg0")}};
  for (const auto& [on, text] : {std::pair(kWan, "192.0.2.254"),
                                 {kLan, "10.0.5.1"},
                                 {kLan, "10.0.0.1"},
                                 {kVlan, "10.0.10.1"},
                                 {kWan, "2001:db8:1::fe"},
                                 {kLan, "2001:db8::fe"}})
    setup.addresses.push_back({.link = on,
                               .address = ip(text),
                               .subnet = {ip(text), static_cast<uint8_t>(ip(text).ipv6 ? 64 : 24)}});
  mirror.set_topology({setup, {kWan, kLan}});

  const auto add = [&](const char* prefix, uint8_t length, KernelPath path) {
    const bool is_local = path.type == RTN_LOCAL || path.type == RTN_BROADCAST;
    mirror.apply({.table = is_local ? RT_TABLE_LOCAL : RT_TABLE_MAIN,
                  .prefix = {ip(prefix), length},
                  .path = std::move(path)});
  };
  const auto by = [](unsigned on, const char* gateway = nullptr, uint32_t mtu = 0) {
    return KernelPath{
        .type = RTN_UNICAST,
        .mtu = mtu,
        .hops = {{.link = on, .gateway = gateway != nullptr ? std::optional(ip(gateway)) : std::nullopt}}};
  };
  for (const KernelAddress& own : setup.addresses)
    add(own.address.text().c_str(), own.address.bits(), {.type = RTN_LOCAL});
  add("10.0.0.255", 32, {.type = RTN_BROADCAST});
  add("10.0.0.0", 24, by(kLan));
  add("10.0.10.0", 24, by(kVlan));
  add("10.0.20.0", 24, by(kInnerVlan));
  add("10.0.30.0", 24, by(kWireguard));
  add("128.0.0.0", 1, by(kWan, "192.0.2.1"));
  add("198.18.0.0", 24, by(kWan, "fe80::1"));
  add("198.18.1.0", 24, by(kWan, "192.0.2.1", 1000));
  add("198.18.2.0", 24, {.type = RTN_BLACKHOLE});
  add("198.18.3.0", 24, {.type = RTN_UNREACHABLE});
  add("198.18.4.0", 24, {.type = RTN_PROHIBIT});
  KernelPath two = by(kWan, "192.0.2.1");
  two.hops.push_back({.link = kLan, .gateway = ip("10.0.0.2"), .weight = 3});
  add("198.18.5.0", 24, two);
  add("::", 0, by(kWan, "fe80::1"));
  for (const auto& [on, text] : {std::pair(kWan, "192.0.2.1"),
                                 {kWan, "fe80::1"},
                                 {kLan, "10.0.0.2"},
                                 {kVlan, "10.0.10.2"},
                                 {kInnerVlan, "10.0.20.2"}})
    mirror.neighbours().apply(
        {on, ip(text), NUD_REACHABLE, MacAddress{2, 0, 0, 0, 1, static_cast<uint8_t>(on)}});
}

// Packets come in on wan, from 192.0.2.1.
struct Gateway : InForce {
  explicit Gateway(const std::string& body = "default: route", bool is_live = false)
      : InForce(two_ports("")) {
    policy.part<route::Routes>().fill_with([&](route::Tables& tables) {
      describe_gateway(mirror.emplace(tables));
      if (is_live) tables.waiting_room.open();
    });
    install(policy, config = two_ports(body));
  }

  std::string explain(const std::string& destination) {
    return weir::explain(policy, "f", {}, probe_from_fields({{"dst_ip=" + destination}}),
                         ExplainFormat::Text);
  }
  std::vector<std::pair<route::Errand::Kind, Bytes>> errands() {
    std::vector<std::pair<route::Errand::Kind, Bytes>> all;
    policy.part<route::Routes>().use().waiting_room.take_all([&](const route::Errand& errand, auto frame) {
      all.emplace_back(errand.kind, Bytes(frame.begin(), frame.end()));
    });
    return all;
  }

  std::optional<route::Mirror> mirror;
};

Layer packet(const std::string& source, const std::string& destination, uint8_t ttl = 64) {
  if (ip(destination).ipv6) return ipv6(udp(1, 2), {.src = source, .dst = destination, .ttl = ttl});
  return ipv4(udp(1, 2), {.src = source, .dst = destination, .ttl = ttl});
}
Layer packet_to(const std::string& destination, uint8_t ttl = 64) {
  return packet(ip(destination).ipv6 ? "2001:db8:1::1" : "192.0.2.1", destination, ttl);
}
Bytes arriving(const Layer& layer) { return ethernet(layer, {.dst = own_mac(kWan), .src = peer_mac(kWan)}); }
Bytes leaving(const Layer& layer, unsigned link, std::vector<uint16_t> vlans = {}) {
  return ethernet(layer, {.dst = peer_mac(link), .src = own_mac(link), .vlans = std::move(vlans)});
}
std::string one_rule(const std::string& rule) {
  return "stages: [{name: s, rules: [{name: r, " + rule + "}]}]";
}

TEST(Route, ReaddressesTheFrameAndCountsTheTtlDown) {
  for (const std::string& body :
       {std::string("default: route"), one_rule("verdict: route"),
        std::string("stages: [{name: s, type: bpf, rules: [{filter: udp, verdict: route}]}]")}) {
    Gateway gateway(body);
    gateway.replay({arriving(packet_to("10.0.0.2")), arriving(packet_to("10.0.20.2", 2)),
                    arriving(packet_to("203.0.113.1")), arriving(packet_to("198.18.0.1")),
                    arriving(packet_to("2001:db8:9::1"))});
    EXPECT_THAT(gateway.replayed("forward-lan.pcap"),
                ElementsAre(leaving(packet_to("10.0.0.2", 63), kLan),
                            leaving(packet_to("10.0.20.2", 1), kInnerVlan, {10, 20})));
    EXPECT_THAT(
        gateway.replayed("forward-wan.pcap"),
        ElementsAre(leaving(packet_to("203.0.113.1", 63), kWan), leaving(packet_to("198.18.0.1", 63), kWan),
                    leaving(packet_to("2001:db8:9::1", 63), kWan)));
  }
}

TEST(Route, TakesOnlyFramesThatWereSentToThisHost) {
  Gateway gateway("default: route", true);
  Feeder feeder(gateway.policy);
  const Layer layer = packet_to("10.0.0.2");
  EXPECT_EQ(feeder.send(ethernet(layer, {.dst = own_mac(kLan)})).first, "drop");
  EXPECT_EQ(feeder.send(ethernet(layer, {.dst = own_mac(kWan), .vlans = {10}})).first, "drop");
  EXPECT_EQ(gateway.dropped_for(DropCause::OtherHost), 2);
  EXPECT_EQ(feeder.send(ethernet(layer, {.dst = own_mac(kWan), .vlans = {0xa000}})).second,
            leaving(packet_to("10.0.0.2", 63), kLan));
}

TEST(Route, PassesWhatIsForThisHostOrAnotherInterfaceUnchanged) {
  Gateway gateway;
  Feeder feeder(gateway.policy);
  for (const Bytes& frame :
       {arriving(packet_to("10.0.0.1", 1)), arriving(packet_to("10.0.0.255")),
        arriving(packet_to("2001:db8::fe")), arriving(packet("0.0.0.0", "255.255.255.255")),
        arriving(packet_to("224.0.0.5")), arriving(packet_to("ff0e::1")),
        arriving(packet("fe80::1", "2001:db8::fe")), arriving(packet_to("10.0.30.2", 1)), arriving(arp(1)),
        arriving(mpls(7, packet_to("10.0.0.2"))), ethernet(packet_to("10.0.0.2"), {.dst = 0xffffffffffff})})
    EXPECT_EQ(feeder.send(frame), std::pair(std::string_view("pass"), frame));
}

TEST(Route, NeverForwardsMartiansOrDamagedHeaders) {
  Gateway gateway;
  std::vector<Bytes> frames;
  for (const char* source :
       {"0.0.0.0", "127.0.0.1", "169.254.1.1", "224.0.0.1", "255.255.255.255", "10.0.0.1", "10.0.0.255"})
    frames.push_back(arriving(packet(source, "10.0.0.2")));
  for (const char* source : {"::", "::1", "::ffff:192.0.2.1", "fe80::1", "ff02::1", "2001:db8::fe"})
    frames.push_back(arriving(packet(source, "2001:db8:9::1")));
  for (const char* destination : {"169.254.1.1", "127.0.0.1", "fe80::2", "::1"})
    frames.push_back(arriving(packet_to(destination)));
  frames.push_back(arriving(ipv4(udp(1, 2), {.dst = "10.0.0.2", .options = from_hex("8307040a00000300")})));
  const size_t martians = frames.size();
  frames.push_back(arriving(packet_to("10.0.0.2")));
  frames.back()[24] ^= 1;
  gateway.replay(frames);
  EXPECT_EQ(gateway.dropped_for(DropCause::Martian), martians);
  EXPECT_EQ(gateway.dropped_for(DropCause::BadChecksum), 1);
  EXPECT_THAT(gateway.replayed("tx.pcap"), ElementsAre());
}

TEST(Route, AnswersFromItsOwnAddressAndQuotesThePacketAsItCame) {
  const std::tuple<Layer, const char*, DropCause> cases[] = {
      {packet_to("203.0.113.9", 1), "0b00", DropCause::TtlExpired},  // which is translated
      {packet_to("100.64.0.1"), "0300", DropCause::NoRoute},
      {packet_to("198.18.3.1"), "0301", DropCause::NoRoute},
      {packet_to("198.18.4.1"), "030d", DropCause::NoRoute},
      {packet_to("198.18.2.1"), nullptr, DropCause::Blackhole},
      {ipv4(udp(1, 2, Bytes(1100, 'x')), {.dst = "198.18.1.1", .fragment = 0x4000}), "0304",
       DropCause::TooBig},
      {packet_to("2001:db8:9::1", 1), "0300", DropCause::TtlExpired}};
  for (const auto& [layer, error, cause] : cases) {
    Gateway gateway(
        one_rule("match: {dst_ip: 203.0.113.9}, actions: [{dnat: {ip: 10.0.0.2, port: 9}}], verdict: next") +
        "\ndefault: route");
    gateway.replay({arriving(layer)});
    EXPECT_EQ(gateway.dropped_for(cause), 1);
    const std::vector<Bytes> answers = gateway.replayed("tx.pcap");
    ASSERT_EQ(answers.size(), error != nullptr ? 1 : 0);
    if (error == nullptr) continue;
    const bool ipv6 = layer.type == 0x86dd;
    const size_t icmp_at = ipv6 ? 54 : 34;
    EXPECT_EQ(answers[0].substr(0, 12), leaving(layer, kWan).substr(0, 12));
    EXPECT_EQ(ipv6 ? answers[0].substr(22, 16) : answers[0].substr(26, 4),
              from_hex(ipv6 ? "20010db80001000000000000000000fe" : "c00002fe"));
    EXPECT_EQ(answers[0].substr(icmp_at, 2), from_hex(error));
    EXPECT_EQ(answers[0].substr(icmp_at + 8), layer.bytes.substr(0, 548));
  }
}

// IP options take the slower of two paths, and a TTL's checksum has cases at both ends of its range.
TEST(Route, KeepsEveryChecksumRightInFullBursts) {
  Gateway gateway;
  Feeder feeder(gateway.policy);
  const auto numbered = [](unsigned n, uint8_t ttl) {
    return ipv4(udp(1, 2), {.dst = "10.0.0.2", .ttl = ttl, .options = Bytes(n % 5 == 0 ? 4 : 0, '\1')});
  };
  const auto with_sum = [](Layer layer, unsigned id) {
    store_be16(&layer.bytes[4], id);
    seal_ipv4_header(reinterpret_cast<uint8_t*>(layer.bytes.data()));
    return layer;
  };
  const unsigned first = load_be16(&numbered(1, 64).bytes[10]) - 4 * kMaxBurst;
  for (unsigned from = first; from != first + 10 * kMaxBurst; from += kMaxBurst) {
    for (unsigned n = from; n != from + kMaxBurst; ++n) feeder.add(arriving(with_sum(numbered(n, 64), n)));
    const Burst& burst = feeder.send();
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      ASSERT_EQ(Bytes(burst.data[i], burst.data[i] + burst.length[i]),
                leaving(with_sum(numbered(from + i, 63), from + i), kLan));
    }
  }
}

TEST(Route, SpreadsPairsOfAddressesByWeight) {
  Gateway gateway;
  std::vector<Bytes> frames;
  for (unsigned n = 0; n < 800; ++n)
    frames.push_back(
        arriving(packet("203.0.113." + std::to_string(n % 200), "198.18.5." + std::to_string(n / 200))));
  gateway.replay(frames, 1);
  EXPECT_NEAR(gateway.replayed("forward-wan.pcap").size(), 200, 40);
  EXPECT_NEAR(gateway.replayed("forward-lan.pcap").size(), 600, 40);
}

TEST(Route, GivesATunnelItsOuterAddressesAndKeepsItsTtl) {
  const std::string tunnel = "actions: [{push_vxlan: {vni: 5, src_ip: 10.0.0.1, dst_ip: ";
  Gateway routed(one_rule(tunnel + "10.0.0.2}}], verdict: route"));
  Gateway written(one_rule(
      tunnel +
      R"(10.0.0.2, src_mac: "02:00:00:00:00:03", dst_mac: "02:00:00:00:01:03"}}], verdict: {forward: lan})"));
  const std::vector<Bytes> frames = {ethernet(arp(1), {.dst = 0xffffffffffff}),
                                     ethernet(packet_to("10.0.0.1", 1), {.dst = 0x020000000009})};
  routed.replay(frames);
  written.replay(frames);
  ASSERT_EQ(routed.replayed("forward-lan.pcap").size(), 2);
  EXPECT_EQ(routed.replayed("forward-lan.pcap"), written.replayed("forward-lan.pcap"));

  Gateway by_kernel(one_rule(tunnel + "10.0.30.2}}], verdict: route"), true);
  Feeder(by_kernel.policy).send(frames[0]);
  EXPECT_THAT(by_kernel.errands(),
              ElementsAre(testing::Pair(route::Errand::Kind::OwnPacket, testing::EndsWith(frames[0]))));
}

TEST(Route, WhatLeavesATunnelIsHeldToTheSameRules) {
  Gateway gateway(one_rule("actions: [pop_tunnel], verdict: route"), true);
  const auto tunnelled = [](const Layer& inner) {
    return arriving(
        ipv4(udp(1, 4789, from_hex("0800000000000500") + ethernet(inner, {.dst = 0x020000000009})),
             {.dst = "192.0.2.254"}));
  };
  gateway.replay({tunnelled(packet("10.0.0.1", "10.0.0.2")), tunnelled(packet("10.0.9.9", "10.0.0.2", 1)),
                  tunnelled(packet("10.0.9.9", "10.0.0.2"))});
  EXPECT_EQ(gateway.dropped_for(DropCause::Martian), 1);
  EXPECT_THAT(gateway.replayed("forward-lan.pcap"),
              ElementsAre(testing::StartsWith(leaving(packet("10.0.9.9", "10.0.0.2", 63), kLan))));
  ASSERT_EQ(gateway.replayed("tx.pcap").size(), 1);
  EXPECT_EQ(gateway.replayed("tx.pcap")[0].substr(50 + 26, 8), from_hex("c00002fe0a000909"));
}

TEST(Route, Ipv6TurnsToAnotherRouterWhileTheFirstHasFailed) {
  Gateway gateway;
  route::Mirror& mirror = *gateway.mirror;
  mirror.apply({.table = RT_TABLE_MAIN,
                .prefix = {ip("::"), 0},
                .path = {.type = RTN_UNICAST, .hops = {{.link = kWan, .gateway = ip("fe80::2")}}}});
  for (const auto& [state, router] : {std::pair(NUD_REACHABLE, "fe80::1"),
                                      {NUD_FAILED, "fe80::2"},
                                      {NUD_NONE, "fe80::2"},
                                      {NUD_STALE, "fe80::1"}}) {
    KernelNeighbour news{kWan, ip("fe80::1"), static_cast<uint16_t>(state)};
    if (state == NUD_REACHABLE || state == NUD_STALE) news.mac = MacAddress{2};
    mirror.neighbours().apply(news);
    mirror.avoid_failed_routers();
    EXPECT_THAT(gateway.explain("2001:db8:9::1"), HasSubstr(std::string("route: to ") + router));
  }
}

TEST(Route, APacketWaitsTranslatedAndCutToSizeInBoundedRoom) {
  using Kind = route::Errand::Kind;
  Gateway gateway(one_rule("actions: [{dnat: {ip: 10.0.20.9}}], verdict: route"), true);
  Feeder feeder(gateway.policy);
  feeder.send(arriving(ipv4(udp(1, 2, Bytes(1400, 'x')), {.dst = "203.0.113.9"})));
  const auto errands = gateway.errands();
  ASSERT_THAT(errands, ElementsAre(testing::Key(Kind::Answer), testing::Key(Kind::Packet),
                                   testing::Key(Kind::Packet)));
  EXPECT_EQ(errands[1].second.size(), 22 + 1300);
  EXPECT_EQ(errands[2].second.substr(22 + 16, 4), from_hex("0a001409"));
  EXPECT_EQ(gateway.policy.totals().verdicts[static_cast<unsigned>(Verdict::Forward)].packets, 1);

  for (unsigned n = 0; n < 1000; ++n) feeder.send(arriving(packet_to("203.0.113.9")));
  const auto kept = gateway.errands();
  EXPECT_EQ(kept.size(), route::WaitingRoom::kSeats);
  EXPECT_EQ(gateway.dropped_for(DropCause::NoNeighbour) +
                std::ranges::count_if(kept, [](const auto& errand) { return errand.first == Kind::Packet; }),
            1000);
}

TEST(Route, ExplainNamesTheNextHop) {
  Gateway gateway;
  EXPECT_THAT(gateway.explain("203.0.113.1"),
              HasSubstr("route: to 192.0.2.1 on eth1, at 02:00:00:00:01:02\nverdict: forward to wan"));
  EXPECT_THAT(gateway.explain("10.0.10.7"),
              HasSubstr("route: to 10.0.10.7 on eth2.10, once its MAC address is known"));
  EXPECT_THAT(gateway.explain("10.0.0.1"), HasSubstr("route: for this host\nverdict: pass"));
  EXPECT_THAT(gateway.explain("100.64.0.1"), HasSubstr("no_route"));
}

TEST(Route, WithoutTablesNoPortIsMadeUp) {
  InForce offline(two_ports("default: route"));
  const auto trace =
      offline.replay({arriving(packet_to("10.0.0.2")), arriving(arp(1)), arriving(packet_to("10.0.0.2", 1))});
  EXPECT_THAT(trace, ElementsAre(HasSubstr(R"("verdict":"route","port":null)"),
                                 HasSubstr(R"("verdict":"pass")"), HasSubstr("ttl_expired")));
  EXPECT_THAT(offline.replayed("route.pcap"), ElementsAre(arriving(packet_to("10.0.0.2", 63))));
  EXPECT_THAT(
      weir::explain(offline.policy, "f", {}, probe_from_fields({{"dst_ip=10.0.0.2"}}), ExplainFormat::Text),
      testing::EndsWith("verdict: route, by default\n"));
}

TEST(Route, IsPrintedAndSentAsAVerdict) {
  const InForce rules(two_ports(one_rule("actions: [clamp_mss], verdict: ROUTE")));
  const Treatment& treatment = *rules.rule("s", "r").spec.treatment;
  EXPECT_EQ(print_verdict(treatment), "route");
  EXPECT_EQ(control::make_sent_treatment(static_cast<uint8_t>(control::sent_verdict(treatment)), "",
                                         print_actions(treatment.listed_actions())),
            treatment);
  EXPECT_THROW(two_ports("malformed: route"), InputError);
  EXPECT_THROW(two_ports(one_rule("verdict: {route: wan}")), InputError);
  EXPECT_THROW(two_ports(one_rule("actions: [route], verdict: pass")), InputError);
}

}  // namespace
}  // namespace weir::test
