#include "weir/modules/flowspec/receiver/announcer.h"

#include <gmock/gmock.h>

#include "tests/modules/flowspec/messages.h"
#include "weir/config/yaml.h"
#include "weir/modules/flowspec/receiver/flow_encoder.h"
#include "weir/packet/match_text.h"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

std::string flows_for(const std::string& fields) {
  Bytes match;
  parse_match(YamlDocument("{" + fields + "}").root(), {}, match);
  std::string text;
  try {
    for (const flowspec::Nlri& flow : flowspec::encode_flows(match))
      text += (text.empty() ? "" : "; ") + flowspec::flow_text(flow);
  } catch (const InputError& error) {
    return error.what();
  }
  return text;
}

TEST(FlowEncoder, SaysTheSameOrNothing) {
  const std::pair<std::string, std::string> cases[] = {
      {"ip_proto: udp, src_port: [19, 123], ip_len: 400-65535", "proto udp sport 19,123 length >=400"},
      {"dst_port: {not: [80, 443]}", "dport <=79,81..442,>=444"},
      {"tcp_flags: +syn-ack", "tcp-flags syn&!ack"},
      {"tcp_flags: {not: +syn-ack}", "tcp-flags !syn,(syn+ack)"},
      {"ip_flags: frag/nofirstfrag", "fragment is-fragment"},
      {"ip_flags: nofrag/df", "fragment dont-fragment&!(is-fragment|first-fragment)"},
      {"ip_flags: [nofrag, frag/firstfrag]", "fragment !is-fragment"},
      {"ip_proto: icmp, icmp_type: 8, ip_tos: 0xb8", "proto icmp icmp-type 8 dscp 46"}};
  for (const auto& [fields, flow] : cases)
    EXPECT_EQ(flows_for("dst_ip: 203.0.113.10, " + fields), "dst 203.0.113.10/32 " + flow);
  EXPECT_EQ(flows_for("dst_ip: ['2001:db8::/49', '2001:db8:1::1'], ip_proto: 47"),
            "dst 2001:db8::/49 proto gre; dst 2001:db8:1::1/128 proto gre");
  EXPECT_EQ(flows_for("dst_ip: 203.0.113.10, ip_ttl: 250"), "FlowSpec has no ip_ttl");
  EXPECT_EQ(flows_for("dst_ip: 203.0.113.10, ip_tos: 1"), "FlowSpec cannot say its ip_tos");
  EXPECT_EQ(flows_for("ip_proto: udp"), "it has no destination");
}

std::string attacks_json(const std::string& mode = "enforce", const std::string& action = "drop",
                         uint64_t bps = 1000) {
  return fmt::format(
      R"({{"attacks":[{{"target":"198.51.100.1","active":true,"bps":{},"mode":"{}","signatures":[)"
      R"({{"match":{{"dst_ip":"198.51.100.1","src_port":123}},"action":"{}"}}]}}]}})",
      bps, mode, action);
}

const std::set<flowspec::Family> kAllFamilies = {{flowspec::Afi::Ipv4, flowspec::Safi::Flow},
                                                 {flowspec::Afi::Ipv4, flowspec::Safi::Unicast}};

flowspec::Update read_own(const Bytes& message) {
  return flowspec::read_update(ByteView(message).substr(19), true);
}

TEST(Announcer, HoldsASignatureBeyondItsAttack) {
  flowspec::Announcer announcer({.signatures = true, .hold = 60s}, [](const std::string& /*line*/) {});
  const flowspec::Time start;
  announcer.observe(attacks_json(), start);
  const flowspec::Update first = read_own(announcer.updates(kAllFamilies, start));
  EXPECT_THAT(first.announced, testing::ElementsAre('\1' + to_host(1) + from_hex("06817b")));
  EXPECT_TRUE(first.actions.discards());
  announcer.observe(attacks_json(), start + 10s);
  announcer.observe(R"({"attacks":[]})", start + 11s);
  EXPECT_EQ(announcer.updates(kAllFamilies, start + 65s), "");
  announcer.forget_peer();
  EXPECT_EQ(read_own(announcer.updates(kAllFamilies, start + 66s)).announced, first.announced);
  EXPECT_EQ(read_own(announcer.updates(kAllFamilies, start + 70s)).withdrawn, first.announced);
  EXPECT_EQ(announcer.text(), "");
}

TEST(Announcer, AnnouncesOnlyWhatIsAskedForAndSafe) {
  const auto after = [](flowspec::Announcer::Settings settings, const std::string& attacks,
                        std::chrono::seconds time) {
    flowspec::Announcer announcer(settings, [](const std::string& /*line*/) {});
    for (const flowspec::Time now : {flowspec::Time(), flowspec::Time(time)}) {
      announcer.observe(attacks, now);
      announcer.updates(kAllFamilies, now);
    }
    return announcer.text();
  };
  EXPECT_EQ(after({}, attacks_json(), 9s), "");
  EXPECT_EQ(after({true, 1}, attacks_json("monitor"), 9s), "");
  EXPECT_EQ(after({true, 1001}, attacks_json("enforce", "challenge_syn"), 9s), "");
  EXPECT_EQ(after({false, 1000}, attacks_json(), 1s), "");
  EXPECT_EQ(after({false, 1000}, attacks_json(), 2s), "198.51.100.1 -> blackhole\n");
  EXPECT_EQ(after({true, 0}, attacks_json("alert"), 9s), "dst 198.51.100.1/32 sport 123 -> discard\n");
}

}  // namespace
}  // namespace weir::test
