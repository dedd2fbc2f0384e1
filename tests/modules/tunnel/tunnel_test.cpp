#include <fmt/core.h>

#include <random>
#include <set>

#include "tests/modules/rig/rig.h"
#include "tests/support/frame_zoo.h"
#include "tests/support/parsed_frame.h"
#include "tests/support/paths.h"
#include "weir/packet/address_text.h"
#include "weir/replay/replay.h"

namespace weir::test {
namespace {

struct TunnelCase {
  const char* push;  // up to its addresses
  const char* seen_by_tshark;
  std::optional<uint32_t> key;
};
constexpr TunnelCase kTunnelCases[] = {
    {"push_vxlan: {vni: 70000", "vxlan.vni == 70000 && udp.dstport == 4789", 70000},
    {"push_vxlan: {vni: 0, checksum: true, df: false", "vxlan.vni == 0 && udp.checksum.status#1 == 1", 0},
    {"push_geneve: {vni: 5, dscp: inherit", "geneve.vni == 5 && udp.dstport == 6081", 5},
    {"push_gre: {ttl: 9", "gre.proto == 0x6558 && !gre.key"},
    {"push_gre: {key: 0xfffffffe, payload: ip", "gre.proto != 0x6558 && gre.key == 0xfffffffe", 0xfffffffe},
    {"push_ipip: {dscp: 8", "frame.protocols matches \":ip(v6)?:ip(v6)?:\""},
    {"push_gue: {dst_port: 6080", "udp.dstport == 6080"}};

std::vector<std::string> pushes_of(const TunnelCase& tunnel) {
  return {fmt::format("{{{}, src_ip: 10.0.0.1, dst_ip: 10.0.0.2}}}}", tunnel.push),
          fmt::format("{{{}, src_ip: 'fd00::1', dst_ip: 'fd00::2'}}}}", tunnel.push)};
}

const std::vector<Bytes> kCarried = {ethernet(ipv4(tcp(1024, 9, 0x02, "odd"), {.tos = 0x22})),
                                     ethernet(ipv4(udp(1024, 9, Bytes(1400, 'x'))), {.vlans = {7}}),
                                     ethernet(ipv6(udp(1024, 9, "even")), {.vlans = {7, 8}}),
                                     ethernet(ipv6(tcp(1024, 9))),
                                     ethernet(ipv4(icmp(8))),
                                     ethernet(ipv6(icmpv6(128)))};

Bytes padded(const Bytes& frame) { return frame + Bytes(60 - std::min<size_t>(frame.size(), 60), '\0'); }

Bytes after_actions(const std::string& actions, const Bytes& frame) {
  InForce rules(acting(actions));
  return Feeder(rules.policy).send(frame).second;
}

TEST(Tunnel, TsharkFindsEveryChangedPacketValid) {
  if (!is_installed("tshark")) GTEST_SKIP() << "tshark is not installed";
  std::vector<Bytes> frames;
  std::string expected;
  const auto add = [&](const std::string& actions, std::string_view shown, const std::vector<Bytes>& inputs) {
    const size_t first = frames.size() + 1;
    for (const Bytes& frame : inputs) frames.push_back(after_actions(actions, frame));
    expected += fmt::format(" || (frame.number in {{{}..{}}} && {})", first, frames.size(), shown);
  };
  for (const TunnelCase& tunnel : kTunnelCases) {
    for (const std::string& push : pushes_of(tunnel)) add(push, tunnel.seen_by_tshark, kCarried);
  }
  add("{push_mpls: 100}", "mpls.label == 100 && (ip || ipv6)", kCarried);
  add("{set: {src_ip: 10.9.9.9, src_port: 7777, dscp: 46}}, {set: {src_ip: 'fd00::9'}}, dec_ttl",
      "((ip.src == 10.9.9.9 && ip.ttl == 63 && ip.dsfield.dscp == 46) || ipv6.src == fd00::9)", kCarried);
  // A COOKIE ACK, with its right CRC.
  add("{set: {dst_port: 9}}", "sctp.dstport == 9 && sctp.checksum.status == 1",
      {ethernet(ipv4({132, from_hex("0001000200000001a9bc98e30b000004")}))});

  const ScratchDirectory scratch;
  const Outcome shown =
      run({"tshark", "-r", scratch.write("all.pcap", pcap_file(frames)), "-o", "ip.check_checksum:true", "-o",
           "udp.check_checksum:true", "-o", "tcp.check_checksum:true", "-o", "sctp.checksum:CRC 32c", "-Y",
           "!(" + expected.substr(4) +
               ") || _ws.malformed || _ws.expert.severity == error || ip.checksum.status == 0 || "
               "udp.checksum.status == 0 || tcp.checksum.status == 0 || icmp.checksum.status == 0 || "
               "icmpv6.checksum.status == 0"});
  EXPECT_EQ(shown.status, 0) << shown.err;
  EXPECT_EQ(shown.out, "");
}

TEST(Tunnel, APopUndoesAPushAndLaterStagesSeeTheInside) {
  for (const TunnelCase& tunnel : kTunnelCases) {
    for (const std::string& push : pushes_of(tunnel)) {
      InForce rules(two_ports(fmt::format(R"(stages:
- {{name: a, rules: [{{match: {{enc_key_id: 0-0xffffffff}}, verdict: drop}}, {{actions: [pop_tunnel], verdict: next}}]}}
- {{name: b, rules: [{{match: {{enc_key_id: {}, src_ip: [192.0.2.1, '2001:db8::1']}}, verdict: tx}}]}})",
                                          tunnel.key.value_or(0))));
      Feeder feeder(rules.policy);
      for (const Bytes& frame : kCarried) {
        EXPECT_EQ(feeder.send(after_actions(push, frame) + "padding"),
                  std::pair(std::string_view(tunnel.key ? "tx" : "pass"), padded(frame)))
            << push;
      }
    }
  }
}

TEST(Tunnel, TheExampleGatewayCarriesItsVlansAndNoOthers) {
  const std::string text = read_file(source_path("config/vxlan-gateway.yaml"));
  InForce gateway(parse_config(text, "example"));
  Feeder feeder(gateway.policy);
  const auto wrapped = [](const std::string& src, const std::string& dst, uint32_t vni, const Bytes& frame) {
    return ethernet(ipv4(udp(50000, 4789, big_endian(0x08000000, 4) + big_endian(vni << 8, 4) + frame),
                         {.src = src, .dst = dst}));
  };
  const Layer packet = ipv4(udp(1, 2));
  const Bytes bare = ethernet(packet);
  const Bytes tagged = ethernet(packet, {.vlans = {20}});
  EXPECT_EQ(feeder.send(wrapped("192.0.2.2", "192.0.2.1", 10020, bare)),
            std::pair(std::string_view("forward"), tagged + Bytes(18, '\0')));
  EXPECT_EQ(feeder.send(wrapped("192.0.2.2", "192.0.2.1", 10030, bare)).first, "drop");
  EXPECT_EQ(feeder.send(wrapped("192.0.2.3", "192.0.2.1", 10020, bare)).first, "pass");

  const std::vector<Bytes> from_lan = {tagged, ethernet(packet, {.vlans = {30}}), bare};
  replay(gateway.policy, gateway.config, gateway.scratch.write("in.pcap", pcap_file(from_lan)),
         {.in_port = "lan", .out = gateway.scratch.path("out")});
  EXPECT_THAT(gateway.replayed("route.pcap"),
              ElementsAre(testing::EndsWith(big_endian(10020 << 8, 4) + bare)));
}

TEST(Tunnel, TheOuterPortVariesByFlowAlone) {
  InForce rules(acting(pushes_of(kTunnelCases[0])[0]));
  Feeder feeder(rules.policy);
  const auto outer_port = [&](const Layer& layer) {
    return *ParsedFrame(feeder.send(ethernet(layer)).second)[Field::SrcPort];
  };
  std::set<uint64_t> ports;
  for (uint16_t port = 0; port < 500; ++port) {
    ports.insert(outer_port(ipv4(udp(port, 53))));
    ASSERT_EQ(outer_port(ipv4(udp(port, 53))), outer_port(ipv4(udp(port, 53, "more"), {.ttl = 3})));
  }
  EXPECT_GT(ports.size(), 470);
  EXPECT_GE(*ports.begin(), 49152);
  EXPECT_EQ(outer_port(ipv4(udp(1, 2), {.fragment = 0x2000})), outer_port(ipv4(udp(3, 4), {.fragment = 9})));
}

TEST(Tunnel, AFullBurstIsWrappedAsItsFramesAreAlone) {
  std::mt19937 random(1);
  const auto any_frame = [&] {
    const Layer segment = udp(random(), random(), Bytes(random() % 1380, 'x'));
    const auto tos = static_cast<uint8_t>(random());
    const std::vector<uint16_t> vlans(random() % 3, 7);
    const Bytes choices[] = {ethernet(ipv4(segment, {.tos = tos}), {.vlans = vlans}),
                             ethernet(ipv6(segment, {.tos = tos}), {.vlans = vlans}),
                             Bytes(12, '\xff') + "\x88\xb5"};
    return choices[random() % 3];
  };
  for (const char* push :
       {"push_vxlan: {vni: 1", "push_geneve: {vni: 2, dscp: inherit", "push_gre: {dscp: 63",
        "push_gre: {key: 3", "push_vxlan: {vni: 1, checksum: true", "push_gre: {payload: ip"}) {
    for (unsigned round = 0; round < 40; ++round) {
      InForce rules(
          acting(fmt::format("{{{}, src_ip: 10.0.0.1, dst_ip: {}, mtu: 1500, src_mac: 02:00:00:00:00:01, "
                             "dst_mac: 02:00:00:00:00:02}}}}, "
                             "{{push_vlan: 5}}",
                             push, print_ipv4(random()))));
      std::vector<PlacedFrame> frames(kMaxBurst);
      for (PlacedFrame& each : frames) each.frame = any_frame();
      // Either side of each tunnel's limits.
      PlacedFrame& odd = frames[random() % kMaxBurst];
      if (round % 2 == 0) {
        odd.headroom = 34 + round / 2;
      } else {
        odd.frame = frame_from("192.0.2.1", 1460 + round / 2);
      }
      SCOPED_TRACE(fmt::format("{}, round {}", push, round));
      expect_full_burst_fares_as_its_frames_alone(rules.policy, frames);
    }
  }
}

TEST(Tunnel, GivenMacAddressesChangeNothingElse) {
  const std::string push = "{push_vxlan: {vni: 1, src_ip: 10.0.0.1, dst_ip: 10.0.0.2";
  InForce rules(acting(push + ", src_mac: 02:00:00:00:00:01, dst_mac: 02:00:00:00:00:02}}"));
  Feeder feeder(rules.policy);
  std::vector<Bytes> frames = kCarried;
  frames.push_back(ethernet(arp(1)));
  for (unsigned i = 0; !feeder.is_full(); ++i) feeder.add(frames[i % frames.size()]);
  const Burst& burst = feeder.send();
  for (unsigned i = 0; i < frames.size(); ++i)
    EXPECT_EQ(Bytes(reinterpret_cast<const char*>(burst.data[i]), burst.length[i]),
              after_actions(push + "}}", frames[i]));
}

TEST(Tunnel, TooLittleRoomIsANamedDropOfTheUnchangedFrame) {
  InForce rules(acting("{push_ipip: {src_ip: 10.0.0.1, dst_ip: 10.0.0.2, mtu: 1500}}"));
  Feeder feeder(rules.policy);
  const std::string_view drop = "drop";
  const Bytes fits = frame_from("192.0.2.1", 14 + 1480);
  const Bytes big = ethernet(ipv4(udp(1, 2, Bytes(1481 - 28, 0)), {.fragment = 0x4000}));
  EXPECT_EQ(feeder.send(fits, 20).second.size(), 14 + 1500);
  EXPECT_EQ(feeder.send(fits, 19), std::pair(drop, fits));
  EXPECT_EQ(feeder.send(big), std::pair(drop, big));
  EXPECT_EQ(feeder.send(ethernet(arp(1))).first, drop);
  for (const DropCause cause : {DropCause::NoHeadroom, DropCause::TooBig, DropCause::NotIp})
    EXPECT_EQ(rules.dropped_for(cause), 1);
}

TEST(Tunnel, APopReadsOtherSendersHeadersAndRefusesBadOnes) {
  const Bytes& inner = kCarried[0];
  const auto over_udp = [&](uint16_t port, const char* header) {
    return udp(1, port, from_hex(header) + inner);
  };
  const Layer vxlan = over_udp(4789, "0800000000000100");
  const std::pair<Layer, DropCause> cases[] = {
      {ipv4(over_udp(6081, "02006558000001000102030100000000"), {.options = Bytes(4, '\1')}),
       DropCause::None},
      {ipv6(extension(60, {47, from_hex("300065580000000100000002") + inner})), DropCause::None},
      {ipv4(udp(1, 6080, inner.substr(14))), DropCause::None},
      {ipv4(udp(1, 53, inner)), DropCause::NotTunnel},
      {arp(1), DropCause::NotTunnel},
      {ipv4(vxlan, {.fragment = 0x2000}), DropCause::BadTunnel},
      {ipv4(over_udp(4789, "0000000000000100")), DropCause::BadTunnel},
      {ipv4(over_udp(6081, "0040655800000100")), DropCause::BadTunnel},
      {ipv4(over_udp(6081, "3f00655800000100")), DropCause::BadTunnel},
      {ipv4({47, from_hex("8000655812340000") + inner}), DropCause::BadTunnel},
      {{0x0800, ipv4(vxlan).bytes.replace(60, 1, "!")}, DropCause::BadTunnel},
      {ipv4({4, ipv4(udp(1, 2)).bytes}, {.tos = 3}), DropCause::Congested}};
  for (const auto& [layer, cause] : cases) {
    InForce rules(acting("pop_tunnel"));
    const Bytes left = Feeder(rules.policy).send(ethernet(layer)).second;
    EXPECT_TRUE(cause == DropCause::None ? left == padded(inner) : rules.dropped_for(cause) == 1)
        << testing::PrintToString(layer.bytes);
  }
  EXPECT_EQ(after_actions("{pop_tunnel: vxlan}", ethernet(ipv4(over_udp(8472, "0800000000000100")))),
            padded(inner));
  EXPECT_EQ(after_actions("pop_tunnel", ethernet(ipv4(vxlan, {.tos = 3}))),
            padded(ethernet(ipv4(tcp(1024, 9, 0x02, "odd"), {.tos = 0x23}))));

  InForce rules(acting("pop_tunnel, dec_ttl"));
  EXPECT_EQ(Feeder(rules.policy).send(ethernet(ipv4({4, "E"}))).first, "drop");
  EXPECT_EQ(rules.policy.totals().malformed[static_cast<unsigned>(Malformed::ShortIp)].packets, 1);
}

TEST(Tunnel, APopPadsShortFramesAndCompletesNoHeader) {
  const auto bridging = [](const Bytes& frame) { return ethernet(ipv4({47, from_hex("00006558") + frame})); };
  const Bytes bare = ethernet({0x88b5, ""});
  EXPECT_EQ(after_actions("pop_tunnel", bridging(bare)), padded(bare));
  InForce rules(acting("pop_tunnel"));
  EXPECT_EQ(Feeder(rules.policy).send(bridging(ethernet(ipv4(udp(1, 2, "data"))).substr(0, 44))).first,
            "drop");
}

TEST(Tunnel, EcnIsAsRfc6040HasIt) {
  constexpr int kDropped = -1;
  // By the inner field, and then the outer: Not-ECT, ECT(1), ECT(0) and CE.
  constexpr int kLeaving[4][4] = {{0, 0, 0, kDropped}, {1, 1, 1, 3}, {2, 1, 2, 3}, {3, 3, 3, 3}};
  InForce rules(acting("pop_tunnel"));
  Feeder feeder(rules.policy);
  for (const bool is_ipv6 : {false, true}) {
    const auto marked = [&](int ecn) {
      const auto tos = static_cast<uint8_t>(0x20 | ecn);
      const Layer data = udp(1, 2, Bytes(40, 'x'));
      return is_ipv6 ? ipv6(data, {.tos = tos}) : ipv4(data, {.tos = tos});
    };
    for (int inner = 0; inner < 4; ++inner) {
      for (const TunnelCase& tunnel : kTunnelCases) {
        for (const std::string& push : pushes_of(tunnel))
          EXPECT_EQ(*ParsedFrame(after_actions(push, ethernet(marked(inner))))[Field::IpTos] & 3, inner)
              << push;
      }
      for (uint8_t outer = 0; outer < 4; ++outer) {
        const auto [verdict, frame] =
            feeder.send(ethernet(ipv4({is_ipv6 ? 41U : 4U, marked(inner).bytes}, {.tos = outer})));
        const int leaving = kLeaving[inner][outer];
        EXPECT_TRUE(leaving == kDropped ? verdict == "drop" : frame == ethernet(marked(leaving)))
            << inner << int{outer};
      }
    }
  }
}

// Under the sanitizers this finds any reach outside a frame.
TEST(Tunnel, DamagedFramesStayInsideTheirBuffers) {
  std::vector<Bytes> frames = frame_zoo();
  for (const TunnelCase& tunnel : kTunnelCases)
    frames.insert(frames.end(), 9, after_actions(pushes_of(tunnel)[0], kCarried[3]));
  std::mt19937 random(2);
  for (const std::string& actions :
       {std::string("pop_tunnel, pop_mpls, dec_ttl"), pushes_of(kTunnelCases[1])[1] + ", pop_tunnel",
        pushes_of(kTunnelCases[6])[1],
        std::string("{set: {dst_ip: 1.1.1.1, dst_port: 1, icmp_code: 1, arp_tip: 1.1.1.1}}, {set: {dst_ip: "
                    "'::1'}}")}) {
    InForce rules(acting(actions));
    Feeder feeder(rules.policy);
    for (unsigned round = 0; round < 4000; ++round) {
      Bytes frame = frames[random() % frames.size()];
      while (random() % 2 == 0) frame[random() % frame.size()] = static_cast<char>(random());
      if (random() % 4 == 0) frame.resize(random() % frame.size());
      ASSERT_LE(feeder.send(frame).second.size(), frame.size() + 70);
    }
  }
}

}  // namespace
}  // namespace weir::test
