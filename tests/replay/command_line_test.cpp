// The weir program's offline commands, as a user runs them.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

Outcome weir_with(std::vector<std::string> arguments, std::string_view input = {}) {
  arguments.insert(arguments.begin(), build_path("bin/weir"));
  return run(arguments, input);
}

void expect_failure(const Outcome& outcome, int status, const std::string& message) {
  EXPECT_EQ(outcome.status, status) << message;
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr(message));
}

class CommandLine : public testing::Test {
 protected:
  const ScratchDirectory scratch_;
  const std::string rules_ = scratch_.write("rules.yaml", R"(version: 1
ports: [{name: wan, iface: absent0}]
stages:
  - name: edge
    rules:
      - {name: dns, match: {dst_port: 53}, verdict: drop}
      - {name: late, match: {ip_proto: udp, dst_port: 53}, verdict: pass}
)");
  const Bytes packets_ = pcap_file({ethernet(ipv4(udp(1, 53))), ethernet(ipv4(udp(1, 54)))});
  const std::string capture_ = scratch_.write("in.pcap", packets_);
};

TEST_F(CommandLine, PrintsHelpAndVersion) {
  EXPECT_THAT(weir_with({"--version"}).out, testing::MatchesRegex("weir [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  const std::string overview = weir_with({"--help"}).out;
  for (const std::string command : {"check", "replay", "explain", "import"}) {
    EXPECT_THAT(overview, HasSubstr("  " + command));
    const Outcome help = weir_with({command, "--help"});
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out, StartsWith("usage: weir " + command));
  }
}

TEST_F(CommandLine, BadUsageExitsWithTwo) {
  expect_failure(weir_with({}), 2, "usage: weir");
  expect_failure(weir_with({"chekc"}), 2, "did you mean 'check'?");
  expect_failure(weir_with({"check"}), 2, "usage: weir check FILE");
  expect_failure(weir_with({"check", rules_, "more"}), 2, "unexpected argument 'more'");
  expect_failure(weir_with({"replay", rules_, capture_, "--jsno"}), 2, "did you mean '--json'?");
  expect_failure(weir_with({"replay", rules_, capture_, "--trace"}), 2, "--trace");
  expect_failure(weir_with({"replay", rules_, capture_, "--trace", "--json"}), 2, "--trace");
  expect_failure(weir_with({"replay", rules_, rules_}), 2, "not a pcap or pcapng capture");
  expect_failure(weir_with({"explain", rules_}), 2, "give the packet in one way");
  expect_failure(weir_with({"import", "pf", rules_}), 2, "cannot import 'pf'");
}

TEST_F(CommandLine, CheckNamesTheRulesBehindAHighBoundInEachTypeOfStage) {
  std::string stages[] = {"- name: f\n  rules:\n", "- name: u\n  type: u32\n  rules:\n",
                          "- name: b\n  type: bpf\n  rules:\n"};
  for (int i = 0; i < 20; ++i) {
    stages[0] += fmt::format(
        "  - {{name: f{0}, match: {{src_ip: {{not: [0.{0}.0.1/0.255.0.255, 1.0.1.0/255.0.255.0]}}}}, "
        "verdict: drop}}\n",
        i);
    stages[1] += fmt::format("  - {{name: u{0}, match: [{{at: 12, value: {0}}}], link: t}}\n", i);
    stages[2] += fmt::format("  - {{name: b{0}, filter: 'ip[8] + ip[1] == {0}', verdict: drop}}\n", i);
  }
  stages[1] += "  - {name: inner, table: t, match: [{at: 16, value: 1}], verdict: drop}\n";
  const Outcome checked =
      weir_with({"check", scratch_.write("high.yaml", "ports: [{name: wan, iface: eth0}]\nstages:\n" +
                                                          stages[0] + stages[1] + stages[2])});
  EXPECT_EQ(checked.status, 0) << checked.err;
  for (const char type : {'f', 'u', 'b'}) {
    EXPECT_THAT(
        checked.err,
        testing::ContainsRegex(fmt::format(
            "cost stage '{0}' [0-9]+ steps, because [^\n]*: '{0}0', '{0}1', [^\n]* and 15 more\n", type)));
  }
}

TEST_F(CommandLine, CheckWarnsOfShadowsAndRefusesMistakes) {
  const Outcome good = weir_with({"check", rules_});
  EXPECT_EQ(good.status, 0);
  EXPECT_THAT(good.out, StartsWith(rules_ + ": ok: 1 port, 1 stage, 2 rules, 1 warning\n"));
  EXPECT_THAT(good.err, StartsWith(rules_ + ":7:9: warning: the rule 'late' is shadowed"));
  EXPECT_THAT(good.out, testing::ContainsRegex("RULES +BOUND\n[a-z]+ +flower +2 +[1-9][0-9]?\n"));

  const std::string bad = scratch_.write("bad.yaml", read_file(rules_) + "default: dorp\n");
  const Outcome refused = weir_with({"check", bad});
  EXPECT_EQ(refused.status, 2);
  EXPECT_EQ(refused.err, bad + ":8:10: unknown verdict 'dorp'; did you mean 'drop'?\n");
}

TEST_F(CommandLine, ReplayPrintsCounters) {
  const Outcome json = weir_with({"replay", rules_, "-", "--json"}, packets_);
  EXPECT_EQ(json.status, 0);
  EXPECT_EQ(json.err, "");
  EXPECT_THAT(json.out,
              StartsWith(R"({"packets":2,"bytes":84,"verdicts":{"drop":{"packets":1,"bytes":42},)"));
  EXPECT_THAT(weir_with({"replay", rules_, capture_}).out, testing::ContainsRegex(" 1 +42    dns\n"));
}

TEST_F(CommandLine, ReplayReportsWhatItReadOfACutCapture) {
  const std::string cut = scratch_.write("cut.pcap", packets_.substr(0, packets_.size() - 1));
  const Outcome outcome = weir_with({"replay", rules_, cut, "--json", "--trace", scratch_.path("trace")});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.out, StartsWith(R"({"packets":1,)"));
  EXPECT_EQ(outcome.err, cut + ": after 1 packet, the capture is cut off\n");
  EXPECT_EQ(read_file(scratch_.path("trace")),
            R"({"packet":1,"verdict":"drop","port":null,"stage":"edge","rule":"dns"})"
            "\n");
}

TEST_F(CommandLine, ReplayTracesToStandardOutput) {
  const Outcome outcome = weir_with({"replay", rules_, capture_, "--json", "--trace", "-"});
  EXPECT_THAT(outcome.out, testing::MatchesRegex("(\\{\"packet\":[12],[^\n]*\n){2}"));
  EXPECT_THAT(outcome.err, StartsWith(R"({"packets":2,)"));
  expect_failure(weir_with({"replay", rules_, capture_, "--out", "-"}), 2, "takes a directory");
}

TEST_F(CommandLine, ReplayNeverWritesOverItsInput) {
  const std::string earlier_output = scratch_.write("pass.pcap", packets_);
  expect_failure(weir_with({"replay", rules_, earlier_output, "--out", scratch_.path("")}), 2,
                 "would write over");
  expect_failure(weir_with({"replay", rules_, capture_, "--trace", rules_}), 2, "would write over");
  EXPECT_EQ(read_file(earlier_output), packets_);
}

TEST_F(CommandLine, AFailedWriteExitsWithOne) {
  expect_failure(weir_with({"replay", rules_, capture_, "--trace", "/dev/full"}), 1,
                 "cannot write /dev/full: No space left");
  expect_failure(weir_with({"replay", rules_, capture_, "--out", rules_}), 1, "cannot make the directory");
  expect_failure(run({"sh", "-c", R"("$0" check "$1" >/dev/full)", build_path("bin/weir"), rules_}), 1,
                 "cannot write to standard output");
}

TEST_F(CommandLine, ExplainTakesFieldsHexOrACapture) {
  const std::string dropped = "stage edge: rule dns (" + rules_ + ":6)";
  EXPECT_THAT(weir_with({"explain", rules_, "ip_proto=udp", "dst_port=53"}).out, HasSubstr(dropped));
  EXPECT_THAT(weir_with({"explain", rules_, "--capture", capture_}).out, HasSubstr(dropped));
  EXPECT_THAT(weir_with({"explain", rules_, "--capture", capture_, "--frame", "2", "--json"}).out,
              testing::EndsWith(R"("verdict":"pass","port":null,"stage":null,"rule":null})"
                                "\n"));
  EXPECT_THAT(weir_with({"explain", rules_, "--hex", "ffffffffffff 020000000001 88cc"}).out,
              HasSubstr("eth_type=lldp"));
}

TEST_F(CommandLine, AnImportedSetReplays) {
  const Outcome imported =
      weir_with({"import", "classbench", "-"}, "@192.0.2.0/24 0.0.0.0/0 0 : 65535 54 : 60 0x11/0xFF\n");
  ASSERT_EQ(imported.status, 0);
  EXPECT_THAT(weir_with({"replay", scratch_.write("imported.yaml", imported.out), capture_, "--json"}).out,
              HasSubstr(R"({"stage":"classbench","name":"r1","packets":1,"bytes":42})"));
}

}  // namespace
}  // namespace weir::test
