#include "weir/replay/replay.h"
#include "weir/packet/ipv6_extensions.h"

#include <gmock/gmock.h>

#include <sstream>

#include "tests/support/frames.h"
#include "tests/support/input_error.h"
#include "tests/support/process.h"
#include "weir/config/install.h"
#include "weir/config/yaml.h"
#include "weir/replay/capture.h"
#include "weir/replay/counters.h"

namespace weir::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Bytes to_port(uint16_t port) { return ethernet(ipv4(udp(1024, port))); }

class Replay : public testing::Test {
 protected:
  // Returns the verdicts, with a space behind each.
  std::string play(const std::string& text, const std::vector<Bytes>& frames, ReplayOptions options = {}) {
    const Config config = parse_config(
        "ports: [{name: wan, iface: a}, {name: lan, iface: b}, {name: ../up, device: c}]\n" + text, "f");
    policy_ = std::make_unique<Policy>(PolicyOptions{.ports = config.port_names()});
    install(*policy_, config);
    options.trace = scratch_.path("trace");
    options.out = scratch_.path("out");
    result_ = replay(*policy_, config, scratch_.write("in.pcap", pcap_file(frames)), options);

    std::string verdicts;
    trace_.clear();
    std::istringstream lines(read_file(options.trace));
    for (std::string line; std::getline(lines, line);) {
      verdicts.append(YamlDocument(line).root().find("verdict")->text()).append(" ");
      trace_.push_back(line);
    }
    return verdicts;
  }

  std::string drop_on(const std::string& match, const std::vector<Bytes>& frames) {
    return play("stages: [{name: s, rules: [{name: r, match: {" + match + "}, verdict: drop}]}]", frames);
  }

  std::vector<CapturedFrame> written(const std::string& name) const {
    std::vector<CapturedFrame> frames;
    CaptureReader reader(scratch_.path("out/" + name));
    for (CapturedFrame frame; reader.next(frame);) frames.push_back(frame);
    return frames;
  }

  ScratchDirectory scratch_;
  std::unique_ptr<Policy> policy_;
  ReplayResult result_;
  std::vector<std::string> trace_;
};

TEST_F(Replay, TagsDoNotHideAPacket) {
  const Layer packet = ipv4(udp(1, 2));
  const std::vector<Bytes> frames = {ethernet(packet), ethernet(packet, {.vlans = {100}}),
                                     ethernet(packet, {.vlans = {200, 100}}),
                                     ethernet(packet, {.vlans = {101}})};
  EXPECT_EQ(drop_on("src_ip: 192.0.2.1", frames), "drop drop drop drop ");
  EXPECT_EQ(drop_on("vlan_id: 100", frames), "pass drop pass pass ");
}

TEST_F(Replay, OptionsAndExtensionHeadersDoNotHideAPort) {
  Layer endless = udp(1, 80);
  for (unsigned i = 0; i <= kMaxExtensionHeaders; ++i) endless = extension(60, endless);
  EXPECT_EQ(
      drop_on("ip_proto: udp, dst_port: 53", {ethernet(ipv4(udp(1, 53), {.options = from_hex("01010100")})),
                                              ethernet(ipv6(extension(0, extension(60, udp(1, 53))))),
                                              to_port(54), ethernet(ipv6(endless))}),
      "drop drop pass drop ");
  EXPECT_EQ(
      trace_[3],
      R"({"packet":4,"verdict":"drop","port":null,"stage":null,"rule":null,"malformed":"too_many_extensions"})");
  EXPECT_THAT(counters_json(*policy_), HasSubstr(R"("too_many_extensions":{"packets":1,"bytes":134})"));
}

TEST_F(Replay, ALaterFragmentHasNoPorts) {
  const Layer rest = {6, from_hex("00500016") + Bytes(20, '\x50')};
  const std::vector<Bytes> frames = {ethernet(ipv4(rest, {.fragment = 3})),
                                     ethernet(ipv6(ipv6_fragment(3, false, rest))),
                                     ethernet(ipv4(tcp(80, 22)))};
  EXPECT_EQ(drop_on("ip_proto: tcp, dst_port: 22", frames), "pass pass drop ");
  EXPECT_EQ(drop_on("ip_flags: frag", frames), "drop drop pass ");
}

TEST_F(Replay, RangesHoldTheirEnds) {
  EXPECT_EQ(drop_on("dst_port: 1000-2000",
                    {to_port(999), to_port(1000), to_port(1024), to_port(2000), to_port(2001)}),
            "pass drop drop drop pass ");
  EXPECT_EQ(drop_on("dst_port: 053", {to_port(43), to_port(53)}), "pass drop ");
}

TEST_F(Replay, OnlyTheFirstMatchCounts) {
  EXPECT_EQ(play("stages: [{name: s, rules: [{name: a, match: {dst_port: 100-199}, verdict: pass},"
                 "{name: b, match: {dst_port: 200-299}, verdict: drop}, {name: c, verdict: pass}]}]",
                 {to_port(250)}),
            "drop ");
  EXPECT_THAT(
      counters_json(*policy_),
      testing::EndsWith(
          R"("rules":[{"stage":"s","name":"a","packets":0,"bytes":0},)"
          R"({"stage":"s","name":"b","packets":1,"bytes":42},{"stage":"s","name":"c","packets":0,"bytes":0}]})"
          "\n"));
}

TEST_F(Replay, TracesAndWritesEachVerdict) {
  play(R"(
host: [{dst_port: 22}]
stages:
  - name: edge
    rules:
      - {name: web, match: {dst_port: 80}, verdict: {forward: lan}}
      - {name: "say \"hi\"", match: {dst_port: 7}, actions: [swap_mac], verdict: tx}
      - {name: loop, match: {dst_port: 8}, verdict: {goto: edge}}
      - {name: seen, verdict: next}
default: {forward: ../up})",
       {to_port(80), to_port(22), to_port(7), to_port(8), to_port(9)});
  EXPECT_THAT(trace_,
              ElementsAre(R"({"packet":1,"verdict":"forward","port":"lan","stage":"edge","rule":"web"})",
                          R"({"packet":2,"verdict":"pass","port":null,"stage":null,"rule":null,"host":true})",
                          R"({"packet":3,"verdict":"tx","port":"wan","stage":"edge","rule":"say \"hi\""})",
                          R"({"packet":4,"verdict":"aborted","port":null,"stage":"edge","rule":"loop"})",
                          R"({"packet":5,"verdict":"forward","port":"../up","stage":null,"rule":null})"));
  EXPECT_EQ(written("forward-lan.pcap").at(0).bytes, to_port(80));
  EXPECT_EQ(written("pass.pcap").at(0).bytes, to_port(22));
  EXPECT_EQ(written("tx.pcap").at(0).bytes,
            ethernet(ipv4(udp(1024, 7)), {.dst = 0x020000000001, .src = 0x020000000002}));
  EXPECT_EQ(written("drop.pcap").at(0).seconds, 3);
  EXPECT_EQ(written("forward-..%2Fup.pcap").at(0).nanoseconds, 4000);
  EXPECT_TRUE(written("forward-wan.pcap").empty());
}

TEST_F(Replay, HostTrafficKeepsItsPlaceAndMeetsNoRule) {
  std::vector<Bytes> frames;
  std::string expected;
  for (unsigned i = 0; i < 5000; ++i) {
    const bool host = i < 200 || i % 3 == 0 || i > 4800;
    frames.push_back(host ? ethernet(arp(1)) : to_port(1));
    expected += host ? "pass " : "drop ";
  }
  const std::string text = "host: arp\nstages: [{name: s, rules: [{name: all, verdict: drop}]}]";
  std::vector<uint64_t> reports;
  EXPECT_EQ(play(text, frames, {.progress = [&](uint64_t packets, double) { reports.push_back(packets); }}),
            expected);
  EXPECT_THAT(reports, ElementsAre(4096));
  EXPECT_EQ(result_.host.packets, written("pass.pcap").size());
  EXPECT_EQ(policy_->find_rule(0, "all")->traffic.packets, 5000 - result_.host.packets);
  EXPECT_THAT(counters_json(*policy_, {.host = result_.host}),
              testing::StartsWith(R"({"packets":5000,"bytes":210000,)"));
  EXPECT_EQ(play(text, {ethernet(arp(1))}, {.in_port = "../up"}), "drop ");
}

TEST_F(Replay, PacketsEnterOnTheChosenPortAndQueue) {
  const std::string text =
      "stages: [{name: q, queues: [1], rules: [{verdict: tx}]}, {name: s, rules: [{match: {in_port: lan}, "
      "verdict: drop}]}]";
  EXPECT_EQ(play(text, {to_port(1)}), "pass ");
  EXPECT_EQ(play(text, {to_port(1)}, {.in_port = "lan"}), "drop ");
  EXPECT_EQ(play(text, {to_port(1)}, {.queue = 1}), "tx ");
  EXPECT_EQ(input_error([&] { play(text, {}, {.in_port = "lam"}); }),
            "unknown port 'lam'; did you mean 'lan'?");
}

TEST_F(Replay, TextListsOnlyTheBusiestOfManyRules) {
  play(
      "stages: [{name: s, rules: [{name: a, match: {dst_port: 1}, verdict: drop}, {name: b, match: "
      "{dst_port: 2}, verdict: drop},"
      "{name: c, match: {dst_port: 3}, verdict: drop}]}]",
      {to_port(1), to_port(2), to_port(2)});
  EXPECT_THAT(counters_text(*policy_, {.most_rules = 1}),
              testing::ContainsRegex("3 +126  stage s\n +2 +84    b\n +1 +42    .2 more"));
}

}  // namespace
}  // namespace weir::test
