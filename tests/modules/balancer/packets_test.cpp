// What `balance` makes of each kind of packet.
#include "tests/modules/balancer/rig.h"
#include "tests/support/fragments.h"
#include "tests/support/frame_zoo.h"
#include "tests/support/paths.h"
#include "weir/packet/checksum.h"
#include "weir/replay/explain.h"

namespace weir::test {
namespace {

std::string services_json(std::span<const balance::ServiceReport> services) {
  Report report;
  balance::add_services(report, services);
  return report.json();
}

Bytes sent_back(const std::string& body, const Bytes& frame, std::string_view verdict = "tx") {
  InForce rules(two_ports(body));
  const auto [given, out] = Feeder(rules.policy).send(frame);
  EXPECT_EQ(given, verdict);
  return out;
}

// An error to the address that `reply` came from, with as little of it as the RFCs allow.
Bytes error_about(const Layer& reply) {
  const bool is_ipv6 = reply.type == 0x86dd;
  Layer error = is_ipv6 ? icmpv6(2) : icmp(3, 4);
  error.bytes = error.bytes.substr(0, 8) + reply.bytes.substr(0, is_ipv6 ? 60 : 28);
  return ethernet(is_ipv6 ? ipv6(error, {.src = "2001:db8:9::9", .dst = kVip6})
                          : ipv4(error, {.src = "192.0.2.99", .dst = kVip}));
}

Layer sized_ipv4(size_t size, uint16_t fragment = 0x4000) {
  return ipv4(tcp(1, 443, kAck, Bytes(size - 40, 'x')), {.dst = kVip, .fragment = fragment});
}

const std::string kLoneFragments = "fragments: {follow: false}\n";

TEST(Balance, WrapsAsThePushActionsDo) {
  std::vector<Bytes> frames = frame_zoo();
  frames.push_back(ethernet(ipv4(tcp(1, 2), {.tos = 0xb9})) + "padding");
  for (const std::string encap : {"ipip", "gue"}) {
    for (const auto& [source, backend] :
         {std::pair("198.51.100.254", "198.51.100.1"), {"2001:db8:b::fe", "2001:db8:b::1"}}) {
      InForce balanced(two_ports(
          kLoneFragments + balancing(fmt::format("{}encap: {}, backends: ['{}']", kIpip, encap, backend))));
      InForce pushed(acting(fmt::format(
          "{{push_{}: {{src_ip: '{}', dst_ip: '{}', dscp: inherit}}}}, swap_mac", encap, source, backend)));
      Feeder one(balanced.policy);
      Feeder other(pushed.policy);
      for (const Bytes& frame : frames) {
        const auto [verdict, expected] = other.send(frame);
        EXPECT_EQ(one.send(frame), std::pair(verdict == "pass" ? std::string_view("tx") : verdict, expected));
      }
      EXPECT_EQ(one.send(from_client(1), 19).first, "drop");
      EXPECT_EQ(balanced.dropped_for(DropCause::NoHeadroom), 1);
    }
  }
}

TEST(Balance, ABurstForManyServicesFaresAsItsFramesDoAlone) {
  const std::string kinds[] = {kIpip + kThree,
                               kIpip + "encap: gue, " + kThree,
                               kIpip + "mtu: 600, " + kThree,
                               kIpip + "backends: [198.51.100.7, 2001:db8:b::1]",
                               kIpip + "backends: [{address: 198.51.100.1, local: true}]",
                               kIpip + "backends: []"};
  std::string services;
  std::string rules =
      "{match: {ip_proto: tcp, dst_port: 6}, actions: [dec_ttl, {balance: s0}], verdict: tx},";
  for (size_t i = 0; i < std::size(kinds); ++i) {
    services += fmt::format("s{}: {{table_size: 1021, {}}},", i, kinds[i]);
    rules += fmt::format(
        "{{match: {{ip_proto: tcp, dst_port: {0}}}, actions: [{{balance: s{0}}}], verdict: {1}}},", i,
        i % 2 == 0 ? "tx" : "{forward: lan}");
  }
  const std::string body = "services: {" + services + "}\nstages: [{name: s, rules: [" + rules +
                           "{actions: [{balance: s3}], verdict: tx}]}]\n";
  Balancing together(body);
  Balancing apart(body);
  std::vector<Bytes> frames = {ethernet(arp(1)), error_about(ipv4(tcp(1, 9), {.src = kVip}))};
  for (uint16_t n = 0; frames.size() < kMaxBurst; ++n)
    frames.push_back(ethernet(ipv4(tcp(n, n % 8, kAck, Bytes(n % 3 == 0 ? 700 : 0, 'x')), {.dst = kVip})));

  for (int lap = 0; lap < 2; ++lap) {  // new flows, and then known ones
    for (const Bytes& frame : frames) together.feeders[0].add(frame, 0);
    const Burst& burst = together.feeders[0].send();
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      apart.feeders[0].add(frames[i], 0);
      const Burst& alone = apart.feeders[0].send();
      ASSERT_EQ(burst.verdict[i], alone.verdict[0]) << i;
      EXPECT_EQ(burst.out_port[i], alone.out_port[0]) << i;
      EXPECT_EQ(Bytes(reinterpret_cast<const char*>(burst.data[i]), burst.length[i]),
                Bytes(reinterpret_cast<const char*>(alone.data[0]), alone.length[0]))
          << i;
    }
  }
  EXPECT_EQ(services_json(together.balancer.report({})), services_json(apart.balancer.report({})));
  EXPECT_GT(together.dropped_for(DropCause::NoBackend), 0);
}

TEST(Balance, AddressesTheFrameToTheNextHop) {
  const Bytes frame = from_client(1);
  const std::string one = "backends: [198.51.100.1]";
  const std::string with_mac = "backends: [{address: 198.51.100.1, mac: '02:00:00:00:00:bb'}]";
  for (const auto& [keys, mac] : {std::pair(kIpip + one, "01"),
                                  {kIpip + "next_hop: '02:00:00:00:00:aa', " + one, "aa"},
                                  {kIpip + "encap: gue, next_hop: '02:00:00:00:00:aa', " + with_mac, "bb"}})
    EXPECT_EQ(sent_back(balancing(keys), frame).substr(0, 12),
              from_hex(fmt::format("0200000000{}020000000002", mac)));
  EXPECT_EQ(sent_back(balancing("encap: mac, " + with_mac), frame),
            from_hex("0200000000bb020000000002") + frame.substr(12));
}

TEST(Balance, PassesItsOwnShareAndObeysNoBackend) {
  const Bytes frame = from_client(1);
  EXPECT_EQ(sent_back(balancing(kIpip + "backends: [{address: 198.51.100.1, local: true}]"), frame, "pass"),
            frame);
  EXPECT_EQ(sent_back(balancing(kIpip + "backends: [], no_backend: pass"), frame, "pass"), frame);
  Balancing rig(balancing(kIpip + "backends: [{address: 198.51.100.1, drain: true}]"));
  EXPECT_EQ(rig.send(frame), 0);
  EXPECT_EQ(rig.dropped_for(DropCause::NoBackend), 1);
  EXPECT_EQ(rig.report().no_backend, 1);
}

TEST(Balance, IcmpErrorsFollowTheQuotedFlowOnAnyWorkerOrMachine) {
  Balancing rig(balancing(kIpip + kThree));
  Balancing other_machine(balancing(kIpip + kThree));
  std::vector<std::pair<Bytes, unsigned>> errors;
  for (uint16_t port = 1; port <= 30; ++port) {
    errors.emplace_back(error_about(ipv4(tcp(443, port), {.src = kVip, .dst = "192.0.2.1"})),
                        rig.send(from_client(port)));
    errors.emplace_back(
        error_about(ipv6(extension(60, udp(443, port)), {.src = kVip6, .dst = "2001:db8::1"})),
        rig.send(ethernet(ipv6(udp(port, 443), {.dst = kVip6}))));
    errors.emplace_back(
        error_about(ipv6(authenticated(udp(443, port)), {.src = kVip6, .dst = "2001:db8::1"})),
        rig.send(ethernet(ipv6(authenticated(udp(port, 443)), {.dst = kVip6}))));
  }
  rig.balancer.add_backend("web", {.address = backend_address(4), .weight = 100});
  for (const auto& [error, backend] : errors) {
    EXPECT_EQ(rig.send(error, 1), backend);
    EXPECT_EQ(other_machine.send(error), backend);
  }
  // One that is cut short, or quotes a stranger's packet, goes by its own addresses.
  const unsigned usual = other_machine.send(ethernet(ipv4(icmp(8), {.src = "192.0.2.99", .dst = kVip})));
  for (uint16_t size = 0; size < 20; ++size) {
    EXPECT_EQ(
        other_machine.send(error_about({0x0800, ipv4(tcp(443, 1), {.src = kVip}).bytes.substr(0, size)})),
        usual);
    EXPECT_EQ(other_machine.send(error_about(ipv4(tcp(443, size)))), usual);
  }
}

TEST(Balance, APacketTooBigToWrapGetsAnIcmpError) {
  const std::string body = balancing(kIpip + kThree);
  EXPECT_EQ(sent_back(body, ethernet(sized_ipv4(1480))).size(), 14 + 1500);
  const Layer big = sized_ipv4(1481);
  const Bytes answer = sent_back(body, ethernet(big, {.vlans = {7}}));
  EXPECT_EQ(answer.substr(0, 28), from_hex("020000000001020000000002810000070800"
                                           "45000240000000004001"));
  EXPECT_EQ(answer.substr(30, 10), from_hex("cb00710ac00002010304"));
  EXPECT_EQ(answer.substr(42), big_endian(1480, 4) + big.bytes.substr(0, 548));
  EXPECT_TRUE(Checksum().add(&answer[18], 20).is_valid());
  EXPECT_TRUE(Checksum().add(&answer[38], answer.size() - 38).is_valid());

  const Layer big6 = ipv6(tcp(1, 443, kAck, Bytes(1309, 'x')), {.dst = kVip6});
  Layer error = icmpv6(2);
  error.bytes = error.bytes.substr(0, 4) + big_endian(1400 - 32, 4) + big6.bytes.substr(0, 1232);
  EXPECT_EQ(sent_back(balancing(kIpip + "encap: gue, mtu: 1400, " + kThree), ethernet(big6)),
            ethernet(ipv6(error, {.src = kVip6, .dst = "2001:db8::1"}),
                     {.dst = 0x020000000001, .src = 0x020000000002}));

  Layer big_error = icmp(11);
  big_error.bytes += Bytes(1470, 'x');
  Layer big_redirect = icmpv6(137);
  big_redirect.bytes += Bytes(1450, 'x');
  for (const Layer& unanswered :
       {sized_ipv4(1481, 0x4008), ipv4(big_error, {.fragment = 0x4000}), ipv6(big_redirect),
        ipv4(udp(1, 2, Bytes(1470, 'x')), {.src = "224.0.0.1", .fragment = 0x4000})})
    sent_back(body, ethernet(unanswered), "drop");
}

TEST(Balance, APacketThatMayBeCutIsWrappedInFragments) {
  InForce rules(two_ports(balancing(kIpip + kThree)));
  const Bytes frame = ethernet(sized_ipv4(1500, 0));
  rules.replay({frame});
  std::vector<Bytes> pieces = rules.replayed("tx.pcap");
  for (Bytes& piece : pieces) {
    EXPECT_LE(piece.size(), 14 + 1500);
    EXPECT_EQ(half_at(piece, 16), piece.size() - 14);
    piece.erase(14, 20);
  }
  EXPECT_EQ(joined(pieces), ip_payload(frame));
}

TEST(Balance, TheOuterHeaderInheritsDscpAndSpreadsOverASourcePrefix) {
  const std::string sources = "source: [10.9.0.0/24, '2001:db8:b::/64'], ";
  for (const std::string& keys :
       {kIpip + kThree, sources + kThree, sources + "encap: gue, backends: ['2001:db8:b:1::1']"}) {
    InForce rules(two_ports(balancing(keys)));
    InForce backend(acting("pop_tunnel"));
    Feeder feeder(rules.policy);
    std::set<Bytes> seen;
    for (uint16_t port = 0; port < 100; ++port) {
      const auto wrapped = [&](uint16_t flags) {
        return feeder.send(ethernet(ipv4(tcp(port, 443, flags), {.tos = 0xb9}))).second;
      };
      const Bytes frame = wrapped(kSyn);
      const bool is_ipv6 = holds_ipv6(frame);
      const auto source_of = [&](const Bytes& of) { return is_ipv6 ? of.substr(22, 16) : of.substr(26, 4); };
      ASSERT_EQ(half_at(frame, 14) >> (is_ipv6 ? 4 : 0) & 0xff, 0xb9);
      ASSERT_TRUE(is_ipv6 || Checksum().add(&frame[14], 20).is_valid());
      ASSERT_EQ(Feeder(backend.policy).send(frame).first, "pass");
      ASSERT_EQ(source_of(frame), source_of(wrapped(kAck)));
      ASSERT_TRUE(keys.starts_with(kIpip) ||
                  source_of(frame).starts_with(from_hex(is_ipv6 ? "20010db8000b0000" : "0a0900")));
      seen.insert(source_of(frame));
    }
    EXPECT_TRUE(keys.starts_with(kIpip) ? seen.size() == 1 : seen.size() > 70) << seen.size();
  }
  for (const char* bad : {"10.9.0.1/24", "10.9.0.0/33", "10.0.0.0/7", "10.9.0.0/", "224.0.0.0/24"})
    EXPECT_THROW(two_ports(balancing(fmt::format("source: {}, {}", bad, kThree))), InputError) << bad;
}

TEST(Balance, AFreshSynLeavesABackendThatDrains) {
  Balancing rig(balancing(kIpip + kThree));
  const unsigned backend = rig.send(from_client(1));
  rig.balancer.set_drain("web", backend_address(backend), true);
  EXPECT_EQ(rig.send(from_client(1)), backend);
  const unsigned next = rig.send(from_client(1, kSyn));
  EXPECT_THAT(next, testing::AllOf(testing::Ne(backend), testing::Ne(0)));
  EXPECT_EQ(rig.send(from_client(1)), next);
}

TEST(Balance, IcmpErrorsAreRateLimited) {
  Balancing rig(balancing(kIpip + "icmp_rate: 100, " + kThree));
  rig.replay(std::vector(1000, ethernet(sized_ipv4(1500))), kSecond / 1000);
  EXPECT_NEAR(rig.replayed("tx.pcap").size(), 100 + 10, 1);
  EXPECT_EQ(rig.report().icmp_sent + rig.dropped_for(DropCause::TooBig), 1000);
}

TEST(Balance, FragmentsThatAreJudgedAloneGoByTheirAddresses) {
  Balancing usual(kLoneFragments + balancing(kIpip + kThree));
  Balancing by_addresses(balancing(kIpip + "hash: addresses, " + kThree));
  for (uint16_t n = 1; n < 30; ++n) {
    const std::string source = fmt::format("192.0.2.{}", n);
    const unsigned backend = usual.send(ethernet(ipv4(udp(n, 53), {.src = source, .fragment = 0x2000})));
    EXPECT_EQ(usual.send(ethernet(ipv4(udp(9, 9), {.src = source, .fragment = 1}))), backend);
    EXPECT_EQ(by_addresses.send(ethernet(ipv4(tcp(n, 80), {.src = source}))), backend);
    const Ipv6Header header{.src = fmt::format("2001:db8::{}", n)};
    EXPECT_EQ(usual.send(ethernet(ipv6(ipv6_fragment(0, true, extension(60, udp(n, 53))), header))),
              usual.send(ethernet(ipv6(ipv6_fragment(2, false, extension(60, udp(9, 9))), header))));
  }
  Balancing dropping(balancing(kIpip + "fragments: drop, " + kThree));
  EXPECT_EQ(dropping.send(ethernet(sized_ipv4(100, 0x2000))), 0);
  EXPECT_EQ(dropping.dropped_for(DropCause::Fragment), 1);
}

TEST(Balance, ExplainNamesTheBackendAndLeavesNoTrace) {
  Balancing rig(balancing(kIpip + kThree));
  const auto explained = [&](const Bytes& frame, ExplainFormat format = ExplainFormat::Text) {
    return explain(rig.policy, "f", {}, {.frame = frame}, format);
  };
  const std::string untouched = services_json(rig.balancer.report());
  const std::string first = explained(from_client(1));
  EXPECT_THAT(explained(ethernet(sized_ipv4(1500))), HasSubstr("too big to wrap"));
  EXPECT_EQ(services_json(rig.balancer.report()), untouched);
  const unsigned backend = rig.send(from_client(1), 1);
  EXPECT_THAT(first, HasSubstr(fmt::format("service web: backend 198.51.100.{}, by the hash\n", backend)));
  rig.balancer.set_drain("web", backend_address(backend), true);
  EXPECT_THAT(explained(from_client(1), ExplainFormat::Json),
              HasSubstr(fmt::format(R"("backend":"198.51.100.{}","by":"flow_table")", backend)));
}

TEST(Balance, TheExampleReplaysWithEveryBackendUp) {
  InForce rules(load_config(source_path("config/balancer.yaml")));
  std::vector<Bytes> frames = {ethernet(ipv4(tcp(1, 22), {.dst = kVip})), ethernet(ipv4(tcp(1, 179))),
                               ethernet(ipv6(udp(1, 443), {.dst = kVip6})),
                               error_about(ipv4(tcp(443, 1), {.src = kVip}))};
  for (uint16_t port = 1; port <= 98; ++port) frames.push_back(from_client(port));
  rules.replay(frames);
  EXPECT_EQ(rules.replayed("drop.pcap").size(), 1);
  std::set<char> backends;
  for (const Bytes& frame : rules.replayed("tx.pcap")) backends.insert(frame[33]);
  EXPECT_THAT(backends, ElementsAre(1, 2, 3));
  EXPECT_EQ(rules.replayed("tx.pcap").size(), 100);
}

}  // namespace
}  // namespace weir::test
