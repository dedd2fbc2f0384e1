#include "weir/replay/explain.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/support/frame_zoo.h"
#include "tests/support/frames.h"
#include "tests/support/input_error.h"
#include "tests/support/parsed_frame.h"
#include "tests/support/process.h"
#include "tests/support/terms.h"
#include "weir/config/install.h"
#include "weir/packet/match_text.h"
#include "weir/replay/counters.h"
#include "weir/replay/frame_maker.h"

namespace weir::test {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

Probe fields(const std::vector<std::string>& words) { return probe_from_fields(words); }

class Explain : public testing::Test {
 protected:
  Explain() { install(policy_, config_); }

  std::string text(const Probe& probe) {
    return explain(policy_, "f.yaml", config_.host, probe, ExplainFormat::Text);
  }
  std::string json(const Probe& probe) {
    return explain(policy_, "f.yaml", config_.host, probe, ExplainFormat::Json);
  }

  const Config config_ = parse_config(R"(ports: [{name: wan, iface: a}, {name: lan, iface: b}]
host: [arp, {dst_port: 22}]
stages:
  - {name: inside, ports: [lan], rules: [{name: out, verdict: {forward: wan}}]}
  - {name: edge, rules: [{name: dns, match: {dst_port: 53}, actions: [swap_mac], verdict: {goto: last}}]}
  - {name: middle}
  - {name: last, rules: [{name: udp, match: {ip_proto: udp}, verdict: tx}]}
default: drop)",
                                      "f.yaml");
  Policy policy_{{.ports = config_.port_names()}};
};

TEST_F(Explain, ShowsEachStageRuleActionAndTheVerdict) {
  EXPECT_EQ(text(fields({"ip_proto=udp", "dst_port=53"})),
            "packet: in_port=wan queue=0 src_mac=02:00:00:00:00:01 dst_mac=02:00:00:00:00:02 eth_type=ipv4 "
            "src_ip=192.0.2.1 dst_ip=198.51.100.1 ip_proto=udp ip_tos=0x00 ip_ttl=64 ip_flags=nofrag "
            "src_port=49152 "
            "dst_port=53 pkt_len=60 ip_len=46\n"
            "stage inside: skipped, as it is for other ports or queues\n"
            "stage edge: rule dns (f.yaml:5)\n  match: {dst_port: 53}\n  actions: [swap_mac]\n  verdict: "
            "{goto: last}\n"
            "stage last: rule udp (f.yaml:7)\n  match: {ip_proto: udp}\n  verdict: tx\n"
            "verdict: tx to wan\n");
  EXPECT_THAT(
      text(fields({"dst_port=80"})),
      EndsWith("stage middle: no rule matches\nstage last: no rule matches\nverdict: drop, by default\n"));
  EXPECT_THAT(text(fields({"dst_port=22"})),
              EndsWith("\nhost: {dst_port: 22} passes it to the kernel before any stage\nverdict: pass\n"));
  EXPECT_EQ(text(probe_from_hex("0102")),
            "packet: in_port=wan queue=0\nmalformed: short_ethernet\nverdict: drop\n");
}

TEST_F(Explain, GivesJson) {
  EXPECT_EQ(
      json(fields({"{in_port: lan, queue: 3, eth_type: lldp}"})),
      R"({"in_port":"lan","queue":3,"packet":{"src_mac":"02:00:00:00:00:01","dst_mac":"02:00:00:00:00:02",)"
      R"("eth_type":"lldp","pkt_len":60},"sets":[],)"
      R"("host":null,"malformed":null,"steps":[{"stage":"inside","skipped":false,)"
      R"("rule":"out","file":"f.yaml","line":4,"priority":1000,"actions":[],"verdict":"{forward: wan}"}],)"
      R"("copies":[],"verdict":"forward","port":"wan","stage":"inside","rule":"out"})"
      "\n");
}

TEST_F(Explain, SaysThatARuleWasAddedAtRunTime) {
  const Treatment pass;
  const Change change{.stage = "middle",
                      .rule = {.name = "new", .treatment = &pass, .origin = Origin::Runtime}};
  ASSERT_TRUE(policy_.commit({.changes = {&change, 1}}).empty());
  EXPECT_THAT(text(fields({"dst_port=80"})), HasSubstr("stage middle: rule new (added at run time)\n"));
}

TEST_F(Explain, ChangesNoCounter) {
  const std::string before = counters_json(policy_);
  for (const Bytes& frame : frame_zoo()) text({.frame = frame});
  text({.frame = "short"});
  EXPECT_EQ(counters_json(policy_), before);
}

TEST(Probe, MadeFramesHaveTheFieldsAskedFor) {
  std::mt19937 random(11);
  for (const Bytes& bytes : frame_zoo()) {
    const ParsedFrame model(bytes);
    for (unsigned round = 0; round < 50; ++round) {
      Bytes match;
      const uint32_t ip_length = 100 + random() % 9000;
      for (const Field field : kFieldsWith<trait::kInFrame>) {
        std::optional<Term> term = model.term(field);
        if (!term || field == Field::InPort || random() % 3 != 0) continue;
        if (field == Field::IpLen) term->first = ip_length;
        if (field == Field::PktLen) term->first = ip_length + 30 + random() % 9;
        append_term(match, on_all_bits(*term));
      }
      ASSERT_TRUE(ParsedFrame(make_frame(match)).meets(match)) << print_match(match);
    }
  }
}

TEST_F(Explain, NamesTheIpFlagsThatTell) {
  for (const std::string flags :
       {"nofrag/df", "frag/firstfrag", "frag/nofirstfrag", "frag/nofirstfrag/lastfrag"})
    EXPECT_THAT(text(fields({"ip_flags=" + flags})), HasSubstr(" ip_flags=" + flags + ' '));
  EXPECT_THAT(text(fields({"ipv6_label=7", "ip_len=100"})),
              HasSubstr(" pkt_len=114 ip_len=100 ipv6_label=7\n"));
  EXPECT_THAT(input_error([] {
                fields({"tcp_flags=syn", "ip_len=65535"});
              }),
              HasSubstr("must be from 40 to 65521"));
}

TEST(Probe, TakesFieldsInSeveralSpellings) {
  const Bytes frame = fields({"src_ip=::1", "tcp_flags=syn,ack"}).frame;
  EXPECT_EQ(ParsedFrame(frame)[Field::TcpFlags], 0x12);
  EXPECT_EQ(fields({"src_ip=::1,tcp_flags=0x12"}).frame, frame);
  EXPECT_EQ(fields({"{src_ip: ::1,", "tcp_flags: syn|ack}"}).frame, frame);
  EXPECT_THAT(input_error([] { fields({"src_ip=10.0.0.0/8"}); }),
              HasSubstr("src_ip: a packet has one value here"));
  EXPECT_THAT(input_error([] { fields({"tcp"}); }), HasSubstr("expected FIELD=VALUE"));
  EXPECT_THAT(input_error([] { fields({"dst_port=1", "dst_port=2"}); }), HasSubstr("dst_port is repeated"));
  EXPECT_THAT(input_error([] {
                fields({"ip_proto=sctp", "pkt_len=44"});
              }),
              HasSubstr("must be from 46 to 65535"));
}

TEST(Probe, TakesHexOrAFrameOfACapture) {
  EXPECT_EQ(probe_from_hex("0x0102 0A:0b\nff").frame, from_hex("01020a0bff"));
  EXPECT_EQ(input_error([] { probe_from_hex("010"); }),
            "byte 2 of the frame is '0'; expected two hex digits");
  const ScratchDirectory scratch;
  const std::string capture = scratch.write("c", pcap_file({"one", "two"}));
  EXPECT_EQ(probe_from_capture(capture, 2).frame, "two");
  EXPECT_THAT(input_error([&] { probe_from_capture(capture, 3); }),
              HasSubstr("there is no frame 3; the capture has 2"));
}

}  // namespace
}  // namespace weir::test
