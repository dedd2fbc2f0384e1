// {not: VALUE} from a rule file to the verdict. The random tests of the engine and of XDP draw negations too.
#include "tests/modules/rig/rig.h"
#include "tests/support/input_error.h"
#include "weir/client/match.h"
#include "weir/config/yaml.h"
#include "weir/packet/match_text.h"
#include "weir/packet/satisfiable.h"

namespace weir::test {
namespace {

Config dropping_what_meets(const std::string& match) {
  return two_ports(
      "sets: {bad: {addresses: [203.0.113.0/24, '2001:db8:bad::/48']}}\n"
      "stages: [{name: s, rules: [{name: r, verdict: drop, match: {" +
      match + "}}]}]");
}

// A digit for each frame: 1 if it meets the match.
std::string meeting(const std::string& match, const std::vector<Bytes>& frames) {
  InForce rules(dropping_what_meets(match));
  Feeder feeder(rules.policy);
  std::string met;
  for (const Bytes& frame : frames) met += feeder.send(frame).first == "drop" ? '1' : '0';
  return met;
}

Bytes encoded_match(const std::string& text) {
  Bytes match;
  parse_match(YamlDocument(text).root(), std::vector<std::string>{"wan", "lan"}, match, {.allowed = true});
  return match;
}

TEST(Negation, HoldsOnlyForPacketsThatHaveTheField) {
  const std::vector<Bytes> frames = {ethernet(ipv4(tcp(1, 80))), ethernet(ipv6(udp(1, 22)), {.vlans = {7}}),
                                     ethernet(ipv4(icmp(8)), {.vlans = {8}}), ethernet(arp(1)),
                                     ethernet(ipv4(tcp(1, 443, 0x12)))};
  EXPECT_EQ(meeting("dst_port: {not: [80, 443]}", frames), "01000");
  EXPECT_EQ(meeting("dst_port: {not: 0/1}", frames), "00001");
  EXPECT_EQ(meeting("ip_proto: {not: tcp}", frames), "01100");
  EXPECT_EQ(meeting("eth_type: {not: [ipv4, ipv6]}", frames), "00010");
  EXPECT_EQ(meeting("vlan_id: {not: 7}", frames), "00100");
  EXPECT_EQ(meeting("tcp_flags: {not: +syn-ack}", frames), "00001");
  EXPECT_EQ(meeting("src_ip: {not: 192.0.2.0/24}", frames), "01000");
  EXPECT_EQ(meeting("in_port: {not: lan}", frames), "11111");
  EXPECT_EQ(meeting("in_port: {not: wan}", frames), "00000");
  EXPECT_EQ(meeting("mark: {not: 1}", frames), "11111");
  EXPECT_EQ(meeting("enc_key_id: {not: 1}", frames), "00000");
  EXPECT_EQ(meeting("ip_proto: tcp, ct_state: {not: new}", frames), "00001");
}

TEST(Negation, TakesSetsAloneAndBesideAddresses) {
  const std::vector<Bytes> frames = {frame_from("203.0.113.9"), frame_from("192.0.2.1"),
                                     frame_from("2001:db8:bad::1"), frame_from("2001:db8::1"),
                                     ethernet(arp(1))};
  EXPECT_EQ(meeting("src_ip: {not: {set: bad}}", frames), "01010");
  EXPECT_EQ(meeting("src_ip: {not: [{set: bad}, 192.0.2.0-192.0.2.9]}", frames), "00010");
  EXPECT_EQ(meeting("src_ip: {set: bad}, dst_ip: {not: {set: bad}}", frames), "10100");
}

TEST(Negation, ReadsBackAsItIsPrinted) {
  for (const std::string text :
       {"{in_port: {not: wan}, src_ip: {not: [{set: bad}, 10.0.0.0/8]}, dst_port: {not: [80, 1000-2000]}}",
        "{ip_flags: {not: frag}, ct_state: {not: established}}", "{ip_flags: {not: 1-3}}",
        "{tcp_flags: {not: +syn-ack}}"}) {
    const Bytes match = encoded_match(text);
    EXPECT_THAT(print_match(match), HasSubstr("{not: "));
    EXPECT_EQ(encoded_match(print_match(match)), match) << text;
  }
}

TEST(Negation, IsBuiltByTheClientLibrary) {
  client::Match match;
  match.equals(Field::DstPort, 80)
      .prefix(Field::SrcIp, "2001:db8::/32")
      .negate(Field::DstPort)
      .negate(Field::SrcIp);
  match.equals(Field::DstPort, 443).equals(Field::IpProto, 6);
  EXPECT_EQ(match.bytes(),
            encoded_match("{src_ip: {not: '2001:db8::/32'}, ip_proto: tcp, dst_port: {not: [80, 443]}}"));
  EXPECT_EQ(match.clear().equals(Field::DstPort, 80).bytes(), encoded_match("{dst_port: 80}"));
}

TEST(Negation, RefusesWhatIsUnclearOrImpossible) {
  const std::pair<std::string, std::string> cases[] = {
      {"{dst_port: [80, {not: 443}]}", "`not` goes once around"},
      {"{dst_port: {not: {not: 443}}}", "`not` goes once around"},
      {"{src_ip: {not: 10.0.0.1, set: bad}}", "`not` stands alone"},
      {"{dst_port: {not: []}}", "is empty"},
      {"{dst_port: '!80'}", "{not: VALUE}"},
      {"{not: {dst_port: 80}}", "goes around a field's value"},
      {"{dst_port: {not: [0-80, 81-65535]}}", "leaves it no value"},
      {"{ip_proto: {not: [tcp, udp, sctp]}, dst_port: 80}", "no packet can match"},
      {"{eth_type: ipv4, src_ip: {not: 0.0.0.0/0}}", "no packet can match"}};
  for (const auto& each : cases)
    EXPECT_THAT(input_error([&] { encoded_match(each.first); }), HasSubstr(each.second));
  const Bytes mixed = encoded_match("{dst_port: 80}") + encoded_match("{dst_port: {not: 81}}");
  EXPECT_THAT(input_error([&] { require_satisfiable(mixed); }),
              HasSubstr("all its values are negated, or none"));
}

TEST(Negation, IsWarnedOfWhereItCutsTheHostOff) {
  const auto warnings = [](const std::string& match) { return dropping_what_meets(match).warnings; };
  EXPECT_THAT(warnings("eth_type: {not: [ipv4, ipv6]}"), ElementsAre(HasSubstr("also drops ARP,")));
  EXPECT_THAT(warnings("src_ip: {not: 10.0.0.0/8}"), ElementsAre(HasSubstr("also drops IPv6 neighbour")));
  EXPECT_THAT(warnings("in_port: {not: lan}"), ElementsAre(HasSubstr("also drops ARP and")));
  EXPECT_THAT(warnings("ip_proto: {not: [tcp, icmpv6]}"), ElementsAre());
  EXPECT_THAT(warnings("dst_port: {not: 22}"), ElementsAre());
}

}  // namespace
}  // namespace weir::test
