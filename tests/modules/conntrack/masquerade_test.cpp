// Masquerading, on a host whose addresses the test gives out.
#include <thread>

#include "tests/modules/conntrack/gateway.h"
#include "tests/support/fragments.h"
#include "weir/modules/route/table/routes.h"

namespace weir::test {
namespace {

constexpr unsigned kWanLink = 2, kLanLink = 3, kVlanLink = 4, kOtherLink = 5;
const std::string kLaptop = "10.0.0.2", kPrinter = "10.0.0.3", kRemote = "198.51.100.1";

route::OwnAddress own(unsigned link, const std::string& text, uint8_t length = 24) {
  const bool six = text.find(':') != std::string::npos;
  const IpAddress address{six, address_words(six ? *parse_ipv6(text) : FieldValue{*parse_ipv4(text)}, six)};
  return {link, address, {address, length}};
}

// The way out is chosen after `snat`, by rules that stand in for routes.
class Masquerade : public testing::Test {
 protected:
  static std::string rules(const std::string& outward = "verdict: {forward: wan}") {
    return tracking(
               "{match: {ip_proto: tcp, dst_port: 80}, actions: [{dnat: {at: wan, ip: 10.0.0.3, port: "
               "8080}}], verdict: next}") +
           R"(
- {name: nat, rules: [{match: {in_port: lan, dst_port: {not: 8080}}, actions: [{snat: masquerade}], verdict: next}]}
- name: out
  rules:
    - {match: {dst_ip: [10.0.0.1, 192.0.2.254, 172.17.0.2, 224.0.0.251, 203.0.113.9]}, verdict: pass}
    - {match: {dst_ip: [10.0.0.0/24, "fd00::/64"]}, verdict: {forward: lan}}
    - {name: changing, )" +
           outward + "}\n";
  }

  void give(std::vector<route::OwnAddress> addresses) {
    addresses.insert(addresses.end(), {own(kLanLink, "10.0.0.1"), own(kOtherLink, "172.17.0.1")});
    gateway.policy.part<route::Routes>().use().publish(std::make_shared<route::Host>(route::Host{
        .entrances = {{{.link = kWanLink}, {.vlans = 7, .link = kVlanLink}}, {{.link = kLanLink}}},
        .addresses = std::move(addresses)}));
  }
  std::string from(PortIndex port, const std::string& src, const std::string& dst, const Layer& inner) {
    gateway.feeder.arrive_on(port);
    return gateway.send(src, dst, inner);
  }
  void expect_out(const std::string& src, const std::string& dst, const Layer& inner) const {
    EXPECT_NE(gateway.verdict, Verdict::Drop);
    EXPECT_EQ(gateway.out, ethernet(ip_packet(src, dst, inner)));
  }
  void SetUp() override { give({own(kWanLink, "192.0.2.254")}); }

  Gateway gateway{rules()};
};

TEST_F(Masquerade, TakesTheAddressOfTheWayOutInBothFamilies) {
  give({own(kWanLink, "192.0.2.254"), own(kWanLink, "fd99::1", 64), own(kWanLink, "2001:db8::fe", 64)});
  for (const auto& [inside, outside, server] : {std::array<std::string, 3>{kLaptop, "192.0.2.254", kRemote},
                                                {"fd00::2", "2001:db8::fe", "2001:db8:1::1"}}) {
    for (const char* state : {"new", "est"}) {
      EXPECT_EQ(from(1, inside, server, udp(4000, 7)), state);
      expect_out(outside, server, udp(4000, 7));
      EXPECT_EQ(from(0, server, outside, udp(7, 4000)), "est+rpl");
      expect_out(server, inside, udp(7, 4000));
    }
  }
}

TEST_F(Masquerade, FollowsTheAddressAndNeverLeaksWithoutOne) {
  from(1, kLaptop, kRemote, udp(4000, 7));
  gateway.policy.maintain();
  give({});
  for (int look = 0; look < 400 && gateway.figures().connections != 0; ++look) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    gateway.policy.maintain();
  }
  EXPECT_EQ(from(1, kLaptop, kRemote, udp(4000, 7)), "drop");
  EXPECT_EQ(from(1, "fd00::2", "2001:db8:1::1", udp(4000, 7)), "drop");
  EXPECT_EQ(gateway.dropped_for(DropCause::NoNatAddress), 2);
  give({own(kWanLink, "192.0.2.77")});
  EXPECT_EQ(from(1, kLaptop, kRemote, udp(4000, 7)), "new");
  expect_out("192.0.2.77", kRemote, udp(4000, 7));
}

TEST_F(Masquerade, AConnectionWhoseRouteMovesToAnotherUplinkStartsAfresh) {
  give({own(kWanLink, "192.0.2.254"), own(kVlanLink, "192.0.3.254")});
  from(1, kLaptop, kRemote, udp(4000, 7));
  gateway.reload(rules("actions: [{push_vlan: 7}], verdict: {forward: wan}"));
  EXPECT_EQ(from(1, kLaptop, kRemote, udp(4000, 7)), "drop");
  EXPECT_EQ(from(1, kLaptop, kRemote, udp(4000, 7)), "new");
  EXPECT_EQ(gateway.out, ethernet(ip_packet("192.0.3.254", kRemote, udp(4000, 7)), {.vlans = {7}}));
}

TEST_F(Masquerade, FragmentsKeepToTheirConnectionsUplink) {
  gateway.reload(rules("verdict: {forward: {one_of: [wan, lan]}}"));
  for (uint16_t port = 4000; port < 4016; ++port) {
    from(1, kLaptop, kRemote, udp(port, 7));
    const Bytes source = gateway.out.substr(26, 4);
    gateway.feeder.add(
        fragment_of(ethernet(ipv4(udp(port, 7, Bytes(24, 'x')), {.src = kLaptop})), port, 0, 16), 0);
    const Burst& burst = gateway.feeder.send();
    EXPECT_EQ(burst.verdict[0], Verdict::Forward);
    EXPECT_EQ(burst.out_port[0], source == from_hex("c00002fe") ? 0 : 1);
  }
  EXPECT_EQ(gateway.figures().connections, 16);
}

TEST_F(Masquerade, LeavesAloneWhatStaysInsideAndDropsWhatWouldLeaveUntranslated) {
  for (const std::string inside : {"10.0.0.3", "10.0.0.1", "192.0.2.254", "172.17.0.2", "224.0.0.251"}) {
    for (int copy = 0; copy < 2; ++copy) {
      from(1, kLaptop, inside, udp(4000, 7));
      expect_out(kLaptop, inside, udp(4000, 7));
    }
  }
  EXPECT_EQ(from(1, kLaptop, "203.0.113.9", udp(4000, 7)), "drop");
  gateway.reload(
      rules("actions: [{push_ipip: {src_ip: 192.0.2.254, dst_ip: 192.0.2.1}}], verdict: {forward: wan}"));
  EXPECT_EQ(from(1, kLaptop, kRemote, udp(4000, 7)), "drop");
  EXPECT_EQ(gateway.dropped_for(DropCause::NoNatAddress), 2);
}

TEST_F(Masquerade, AForwardedPortServesBothSidesAndOnlyAtThePublicAddress) {
  from(0, kRemote, "192.0.2.254", segment(4000, 80, kSyn));
  expect_out(kRemote, kPrinter, segment(4000, 8080, kSyn));
  from(1, kLaptop, kRemote, segment(4001, 80, kSyn));
  expect_out("192.0.2.254", kRemote, segment(4001, 80, kSyn));
  // No rule masquerades this one.
  from(1, kLaptop, "192.0.2.254", segment(4002, 80, kSyn));
  expect_out("192.0.2.254", kPrinter, segment(4002, 8080, kSyn));
  EXPECT_EQ(from(1, kPrinter, "192.0.2.254", segment(8080, 4002, kSyn | kAck)), "est+rpl");
  expect_out("192.0.2.254", kLaptop, segment(80, 4002, kSyn | kAck));
  EXPECT_EQ(from(1, kLaptop, "192.0.2.254", segment(4002, 80, kAck)), "est");
  expect_out("192.0.2.254", kPrinter, segment(4002, 8080, kAck));
}

TEST_F(Masquerade, TurnsBackToAnotherHostsMapping) {
  from(1, kPrinter, kRemote, udp(5000, 3478));
  from(1, kLaptop, "192.0.2.254", udp(4000, 5000));
  expect_out("192.0.2.254", kPrinter, udp(4000, 5000));
  EXPECT_EQ(gateway.verdict, Verdict::Forward);
}

TEST_F(Masquerade, AFixedAddressIsNotGivenToWhatIsForThisHost) {
  gateway.reload(rules("actions: [{snat: 192.0.2.254}], verdict: pass"));
  from(0, kRemote, "172.17.0.1", udp(4000, 53));
  expect_out(kRemote, "172.17.0.1", udp(4000, 53));
}

TEST(MasqueradeOffline, AReplayShowsAStandInAndALiveWorkerNeverDoes) {
  Gateway gateway(tracking("{actions: [{snat: masquerade}], verdict: {forward: wan}}"));
  EXPECT_EQ(gateway.feeder.send(ethernet(ip_packet(kLaptop, kRemote, udp(4000, 7)))).first, "drop");
  gateway.send(kLaptop, kRemote, udp(4000, 7));
  EXPECT_EQ(gateway.out, ethernet(ip_packet("192.0.0.8", kRemote, udp(4000, 7))));
}

}  // namespace
}  // namespace weir::test
