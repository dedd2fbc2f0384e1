#include "tests/modules/rig/rig.h"
#include "tests/support/flower_model.h"
#include "tests/support/input_error.h"
#include "tests/support/parsed_frame.h"
#include "weir/config/rule_text.h"
#include "weir/control/batch_decoder.h"
#include "weir/control/sent_verdict.h"
#include "weir/packet/checksum.h"
#include "weir/replay/counters.h"
#include "weir/replay/explain.h"

namespace weir::test {
namespace {

const std::string kRejectAll = "stages: [{name: s, rules: [{name: r, verdict: reject}]}]";
const EthernetHeader kBack{.dst = 0x020000000001, .src = 0x020000000002};
const Ipv4Header kBack4{.src = "198.51.100.1", .dst = "192.0.2.1"};
const Ipv6Header kBack6{.src = "2001:db8::2", .dst = "2001:db8::1"};

std::vector<Bytes> answers_to(const std::vector<Bytes>& frames, const std::string& rules = kRejectAll) {
  InForce in_force(two_ports(rules));
  EXPECT_EQ(in_force.replay(frames).size(), frames.size());
  EXPECT_EQ(in_force.replayed("drop.pcap").size(), frames.size());
  return in_force.replayed("tx.pcap");
}

Layer numbered(Layer segment, uint32_t sequence, uint32_t acknowledged) {
  segment.bytes.replace(4, 8, big_endian(sequence, 4) + big_endian(acknowledged, 4));
  return segment;
}

Layer reset(uint16_t flags, uint32_t sequence, uint32_t acknowledged) {
  Layer segment = numbered(tcp(80, 1024, flags), sequence, acknowledged);
  segment.bytes.replace(14, 2, big_endian(0, 2));  // the window
  return segment;
}

Layer quoting(Layer error, ByteView packet) {
  error.bytes = error.bytes.substr(0, 4) + Bytes(4, '\0') + Bytes(packet);
  return error;
}

// Answers have the identification 0.
Layer back4(const Layer& inner) {
  Ipv4Header header = kBack4;
  header.fragment = inner.type == 6 ? 0x4000 : 0;
  Layer packet = ipv4(inner, header);
  packet.bytes.replace(4, 2, big_endian(0, 2));
  seal_ipv4_header(reinterpret_cast<uint8_t*>(packet.bytes.data()));
  return packet;
}

Bytes flipped(Bytes frame, size_t at) {
  frame[at] ^= 1;
  return frame;
}

TEST(Reject, ResetsTcp) {
  EXPECT_THAT(
      answers_to(
          {ethernet(ipv4(numbered(tcp(1024, 80), 0xffffffff, 7))),
           ethernet(ipv4(numbered(tcp(1024, 80, 0x03, "abc"), 100, 7), {.options = Bytes(8, 1)})) + "pad",
           ethernet(ipv6(extension(60, numbered(tcp(1024, 80, 0x18, Bytes(3000, 'x')), 100, 7))))}),
      ElementsAre(ethernet(back4(reset(0x14, 0, 0)), kBack), ethernet(back4(reset(0x14, 0, 105)), kBack),
                  ethernet(ipv6(reset(0x04, 7, 0), kBack6), kBack)));
}

TEST(Reject, QuotesTheRestInIcmpErrors) {
  const Layer small = ipv4(udp(1, 2, "odd"));
  const Layer large = ipv4(udp(1, 2, Bytes(1400, 'x')));
  const Layer large6 = ipv6(udp(1, 2, Bytes(1400, 'x')));
  const Layer ping = ipv4(icmp(8));
  const Layer other6 = ipv6({47, Bytes(8, 'x')});
  const Layer first = ipv4(udp(1, 2, "12345678"), {.fragment = 0x2000});
  EXPECT_THAT(answers_to({ethernet(small) + "pad", ethernet(large), ethernet(large6), ethernet(ping),
                          ethernet(other6), ethernet(first)}),
              ElementsAre(ethernet(back4(quoting(icmp(3, 3), small.bytes)), kBack),
                          ethernet(back4(quoting(icmp(3, 3), large.bytes.substr(0, 548))), kBack),
                          ethernet(ipv6(quoting(icmpv6(1, 4), large6.bytes.substr(0, 1232)), kBack6), kBack),
                          ethernet(back4(quoting(icmp(3, 13), ping.bytes)), kBack),
                          ethernet(ipv6(quoting(icmpv6(1, 1), other6.bytes), kBack6), kBack),
                          ethernet(back4(quoting(icmp(3, 3), first.bytes)), kBack)));
}

TEST(Reject, NeverAnswersWhatItMustNot) {
  const Bytes datagram = ethernet(ipv4(udp(1, 2, "data")));
  const std::vector<Bytes> frames = {ethernet(ipv4(tcp(1, 2, 0x04))),
                                     ethernet(ipv6(tcp(1, 2, 0x14))),
                                     ethernet(ipv4(icmp(3, 3))),
                                     ethernet(ipv4(icmp(11))),
                                     ethernet(ipv6(icmpv6(1))),
                                     ethernet(ipv6(icmpv6(137))),
                                     ethernet(ipv4(udp(1, 2), {.fragment = 100})),
                                     ethernet(ipv6(ipv6_fragment(100, false, udp(1, 2)))),
                                     ethernet(ipv6(source_route(udp(1, 2)))),
                                     ethernet(ipv4(udp(1, 2), {.dst = "224.0.0.1"})),
                                     ethernet(ipv4(udp(1, 2), {.dst = "255.255.255.255"})),
                                     ethernet(ipv6(udp(1, 2), {.dst = "ff02::1"})),
                                     ethernet(ipv4(udp(1, 2)), {.dst = 0xffffffffffff}),
                                     ethernet(ipv4(udp(1, 2)), {.src = 0x010000000001}),
                                     frame_from("0.0.0.0"),
                                     frame_from("127.0.0.1"),
                                     frame_from("224.0.0.1"),
                                     frame_from("::"),
                                     frame_from("::1"),
                                     frame_from("ff02::1"),
                                     ethernet(arp(1)),
                                     ethernet(mpls(1, ipv4(udp(1, 2)))),
                                     flipped(datagram, 24),
                                     flipped(datagram, 43),
                                     flipped(ethernet(ipv6(tcp(1, 2))), 60),
                                     flipped(ethernet(ipv4(icmp(8))), 39)};
  for (size_t i = 0; i < frames.size(); ++i) EXPECT_THAT(answers_to({frames[i]}), ElementsAre()) << i;
}

TEST(Reject, TakesChecksumsThatAreAbsentOrLeftToTheNic) {
  Bytes offloaded = ethernet(ipv4(tcp(1, 2)));
  auto* const ip = reinterpret_cast<uint8_t*>(&offloaded[14]);
  pseudo_header(ip, 6, 20).store(ip + 36);
  store_be16(ip + 36, ~load_be16(ip + 36) & 0xffff);
  EXPECT_EQ(answers_to({offloaded, ethernet(ipv4(udp(1, 2))).replace(40, 2, 2, '\0')}).size(), 2);
}

TEST(Reject, AnswersThePacketAsItArrived) {
  const std::vector<Bytes> frames = {ethernet(ipv4(tcp(1024, 80)), {.vlans = {5, 6}}),
                                     ethernet(ipv4(udp(1, 2, "x")), {.vlans = {5}}),
                                     ethernet(ipv4(udp(1, 2, "x")))};
  const std::vector<Bytes> plain = answers_to(frames);
  ASSERT_EQ(plain.size(), 3);
  EXPECT_EQ(ParsedFrame(plain[0])[Field::VlanId], 5);
  EXPECT_EQ(ParsedFrame(plain[0])[Field::CvlanId], 6);
  const auto behind = [&](const std::string& actions) {
    return answers_to(
        frames, "default: reject\nstages: [{name: s, rules: [{verdict: next, actions: [" + actions + "]}]}]");
  };
  EXPECT_EQ(behind("pop_vlan, swap_mac"), plain);
  EXPECT_EQ(behind("pop_vlan, {push_vlan: 9}, {set: {src_ip: 10.0.0.1, dst_port: 7}}"), plain);
  EXPECT_EQ(behind("{dnat: 10.0.0.2}"), plain);
  EXPECT_THAT(behind("{push_ipip: {src_ip: 10.0.0.1, dst_ip: 10.0.0.2}}"), ElementsAre());
}

TEST(Reject, AnswersInsideThePppoeSession) {
  for (const Layer& packet :
       {ipv4(tcp(1024, 80, 0x02, "data")), ipv4(udp(1, 2, "x")), ipv6(udp(1, 2, Bytes(1400, 'x')))}) {
    const std::vector<Bytes> plain = answers_to({ethernet(packet)});
    ASSERT_EQ(plain.size(), 1);
    const Layer answer{packet.type, plain[0].substr(14, *ParsedFrame(plain[0])[Field::IpLen])};
    for (const bool compressed : {false, true}) {
      EXPECT_THAT(
          answers_to({ethernet(pppoe(9, packet, compressed), {.vlans = {5, 6}})}),
          ElementsAre(ethernet(pppoe(9, answer, compressed), {0x020000000001, 0x020000000002, {5, 6}})));
    }
    EXPECT_THAT(answers_to({ethernet(pppoe(9, mpls(1, packet)))}), ElementsAre());
  }
}

TEST(Reject, LeavesRandomPacketsAsTheyAreAndNeverAnswersAnAnswer) {
  FlowerModel model(1);
  std::vector<Bytes> frames;
  for (unsigned i = 0; i < 2000; ++i) frames.push_back(model.packet().frame);
  InForce rules(two_ports("default: reject"));
  rules.replay(frames);
  EXPECT_EQ(rules.replayed("drop.pcap"), frames);
  const std::vector<Bytes> answers = rules.replayed("tx.pcap");
  EXPECT_GT(answers.size(), 50);
  for (const Bytes& answer : answers) ASSERT_EQ(ParsedFrame(answer).malformed(), Malformed::No);
  EXPECT_THAT(answers_to(answers), ElementsAre());
}

TEST(Reject, KeepsToItsRateAndCountsThePacketsAsDropped) {
  InForce rules(two_ports("reject: {pps: 10}\n" + kRejectAll));
  std::vector<Bytes> frames(301, ethernet(ipv4(tcp(1, 2))));
  frames.insert(frames.begin(), ethernet(arp(1)));
  const std::vector<std::string> trace = rules.replay(frames, kSecond / 100);
  EXPECT_EQ(rules.replayed("tx.pcap").size(), 40);
  EXPECT_THAT(trace[1], testing::AllOf(HasSubstr(R"("verdict":"drop")"), HasSubstr(R"("answered":true)")));
  EXPECT_THAT(trace[20], testing::Not(HasSubstr("answered")));
  EXPECT_EQ(rules.policy.totals().verdicts[static_cast<unsigned>(Verdict::Drop)].packets, frames.size());
  EXPECT_THAT(
      counters_json(rules.policy),
      HasSubstr(R"("reject":{"tcp_reset":40,"port_unreachable":0,"prohibited":0,"none":1,"limited":261})"));

  InForce by_default(two_ports(kRejectAll));
  by_default.replay(std::vector(1100, frames[1]), 0);
  EXPECT_EQ(by_default.replayed("tx.pcap").size(), 1000);
}

TEST(Reject, IsSilentInAStageThatMonitors) {
  InForce rules(two_ports("stages: [{name: s, mode: monitor, rules: [{verdict: reject}]}]"));
  EXPECT_THAT(rules.replay({ethernet(ipv4(tcp(1, 2)))}), ElementsAre(HasSubstr(R"("would":"reject")")));
  EXPECT_THAT(rules.replayed("tx.pcap"), ElementsAre());
}

TEST(Reject, MakesNoConnection) {
  InForce rules(two_ports(
      "stages: [{name: s, rules: [{match: {ct_state: new}, actions: [ct_commit], verdict: reject}]}]"));
  rules.replay({ethernet(ipv4(tcp(1, 2))), ethernet(ipv4(udp(1, 2)))});
  EXPECT_EQ(rules.replayed("tx.pcap").size(), 2);
  EXPECT_THAT(counters_json(rules.policy), HasSubstr(R"("created":0,)"));
}

TEST(Reject, IsPrintedSentAndExplainedAsAVerdict) {
  InForce rules(
      two_ports("stages: [{name: s, rules: [{name: r, actions: [{sample: 9}], verdict: REJECT}]}]"));
  const RuleSpec rule = rules.rule("s", "r").spec;
  EXPECT_EQ(print_rule(rule, *rules.policy.layout().stages[0].type),
            "{name: r, actions: [{sample: 9}], verdict: reject}");
  EXPECT_EQ(control::make_sent_treatment(static_cast<uint8_t>(control::sent_verdict(*rule.treatment)), "",
                                         "[{sample: 9}]"),
            *rule.treatment);
  EXPECT_THAT(explain(rules.policy, "f", {}, {.frame = ethernet(ipv4(tcp(1, 2)))}, ExplainFormat::Text),
              HasSubstr("  actions: [{sample: 9}]\n  verdict: reject\nanswer: a TCP reset\nverdict: drop\n"));
}

TEST(Verdicts, OfOtherFirewallsAreRefusedWithOurs) {
  const std::pair<std::string, std::string> cases[] = {
      {"default: accept", "write pass"},
      {"default: ACCEPT", "write pass"},
      {"default: permit", "write pass"},
      {"default: deny", "write drop"},
      {"default: Block", "write drop"},
      {"default: return", "write next"},
      {"default: {jump: s}", "write {goto: STAGE}"},
      {"default: jump s", "write {goto: STAGE}"},
      {"default: reject with tcp reset", "write reject alone"},
      {"default: {reject: tcp}", "takes no argument"},
      {"malformed: reject", "cannot be answered"},
      {"reject: {pps: 0}", "from 1 to 10M"}};
  for (const auto& each : cases)
    EXPECT_THAT(input_error([&] { two_ports(each.first); }), HasSubstr(each.second));
  EXPECT_THAT(input_error([] { acting("accept"); }), HasSubstr("write `verdict: pass`"));
  EXPECT_THAT(input_error([] { acting("reject"); }), HasSubstr("it goes under `verdict`"));
}

}  // namespace
}  // namespace weir::test
