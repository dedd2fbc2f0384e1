#include <gmock/gmock.h>

#include <random>

#include "tests/support/input_error.h"
#include "tests/support/process.h"
#include "weir/config/config_printer.h"
#include "weir/config/install.h"

namespace weir::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

// Written as the printer writes it.
constexpr std::string_view kEverything = R"(version: 1
ports:
  - {name: wan, iface: eth0, queues: [0, 2, 3], mode: zero-copy, promiscuous: false}
  - {name: "läb 1", device: "0000:03:00.0"}
host: [arp, nd, {ip_proto: tcp, dst_port: 22}]
control: {group: netdev}
stages:
  - name: edge
    type: flower
    ports: [wan]
    queues: [2]
    rules:
      - {name: web, priority: 5, match: {dst_port: [80, 443]}, actions: [swap_mac], verdict: tx}
      - {name: "no: \"way\" #", match: {src_ip: "2001:db8::/32"}, verdict: {goto: last}}
      - {name: rest, verdict: next}
  - name: idle
    type: flower
  - name: last
    type: flower
    rules:
      - {name: web, verdict: {forward: "läb 1"}}
malformed: pass
default: drop
)";

constexpr char kHead[] = "version: 1\nports: [{name: wan, iface: eth0}]\n";

std::string with_rules(const std::string& rules) {
  return kHead + ("stages:\n- name: s\n  rules:\n" + rules);
}
std::string reprinted(std::string_view text) { return print_config(parse_config(text, "f")); }
std::string config_error(std::string_view text) {
  return input_error([&] { parse_config(text, "f"); });
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string out(text);
  for (size_t at = out.find(from); at != std::string::npos; at = out.find(from, at + to.size()))
    out.replace(at, from.size(), to);
  return out;
}

std::string in_utf16(std::string_view latin1, bool big_endian) {
  std::string out;
  for (const char c : latin1)
    out.append(big_endian ? 1 : 0, '\0').append(1, c).append(big_endian ? 0 : 1, '\0');
  return out;
}

TEST(Config, ReadsEveryKey) {
  const Config config = parse_config(kEverything, "f");
  EXPECT_THAT(config.ports, ElementsAre(PortSpec{"wan", "eth0", "", {0, 2, 3}, XdpMode::ZeroCopy, false},
                                        PortSpec{.name = "läb 1", .device = "0000:03:00.0"}));
  EXPECT_EQ(config.host.matches.size(), 3);
  EXPECT_EQ(config.control.group, "netdev");
  EXPECT_EQ(config.layout.malformed.verdict, Treatment::Kind::Pass);
  EXPECT_EQ(config.layout.unmatched.verdict, Treatment::Kind::Drop);
  EXPECT_THAT(config.layout.stages[0].queues, ElementsAre(2));
  const std::vector<RuleSpec>& rules = config.rules[0];
  ASSERT_EQ(rules.size(), 3);
  EXPECT_EQ(rules[0].priority, 5);
  EXPECT_EQ(rules[1].priority, 1000);
  EXPECT_EQ(rules[1].name, "no: \"way\" #");
  EXPECT_EQ(rules[1].line, 14);
  EXPECT_GT(rules[1].sequence, rules[0].sequence + 1000);
  EXPECT_THAT(config.warnings, ElementsAre());
  EXPECT_EQ(print_config(config), kEverything);

  Policy policy({.ports = config.port_names()});
  install(policy, config);
  EXPECT_EQ(policy.layout(), config.layout);
  EXPECT_EQ(policy.find_rule(2, "web")->spec.treatment->target, "läb 1");
}

TEST(Config, ReadsFilesAsPeopleSaveThem) {
  const std::string clean(kEverything);
  const std::string latin1 = replaced(clean, "ä", "\xe4");
  const std::string saved[] = {
      "\xef\xbb\xbf" + clean,
      replaced(clean, "\n", "\r\n"),
      replaced(clean, "\n", "\r"),
      replaced(clean, "\n", "  # правило 規則 🚦 \u2028 x: y\n"),
      replaced(clean, "\n", " # caf\xe9 \x93wait\x85 more\x94\n"),
      replaced(clean, "\n", "\t \n\t\n\t# note\n"),
      "---\n" + clean + "...\n",
      clean.substr(0, clean.size() - 1),
      "\xff\xfe" + in_utf16(replaced(latin1, "\n", "\r\n"), false),
      "\xfe\xff" + in_utf16(latin1, true),
      replaced(replaced(replaced(clean, " 22", " \"22\""), ": 5", ": '0x5'"), ": 1\n", ": \"1\"\n"),
      replaced(clean, "[0, 2, 3]", "[2-3, 0]")};
  for (const std::string& text : saved) EXPECT_EQ(reprinted(text), clean) << text;
  for (const std::string& text : {latin1, clean + '\x1a', in_utf16(latin1, false)})
    EXPECT_THAT(input_error([&] { reprinted(text); }),
                testing::ContainsRegex("[0-9]:[0-9]+: .*save .* as UTF-8"));

  const std::pair<const char*, const char*> cases[] = {
      {"tcp", "TCP"},         {"drop", "Drop"},         {"forward", "FORWARD"}, {"flower", "Flower"},
      {"arp, nd", "ARP, ND"}, {"swap_mac", "SWAP_MAC"}, {"false", "No"},        {"zero", "Zero"}};
  for (const auto& [from, to] : cases) EXPECT_EQ(reprinted(replaced(clean, from, to)), clean) << to;
}

TEST(Config, NamesThatYamlGivesAMeaningStayText) {
  for (const std::string name : {"<<", "true", "053", "no", "1e3", "0x1f", "2026-01-02", "null", "~"}) {
    const std::string quoted = '"' + name + '"';
    const std::string printed = reprinted(
        replaced("ports: [{name: @, iface: a}]\nsets: {@: {}}\nservices: {@: {encap: mac, backends: []}}\n"
                 "stages: [{name: @, ports: [@], rules: [{name: @, match: {src_ip: {set: @}, in_port: @}, "
                 "actions: [{balance: @}], verdict: {forward: @}}]}]",
                 "@", quoted));
    EXPECT_EQ(reprinted(printed), printed);
    EXPECT_EQ(printed.size() - replaced(printed, quoted, "").size(), 10 * quoted.size()) << printed;
  }
}

TEST(Config, FillsInWhatIsLeftOut) {
  EXPECT_EQ(
      reprinted("x-mine: &p [1, 2]\nports: [{name: a, iface: b}]\n"
                "stages: [{name: s, rules: [{name: r, match: {src_port: *p}, actions: swap_mac, verdict: "
                "tx}]}, {name: t, rules: []}]"),
      "version: 1\nports:\n  - {name: a, iface: b}\nstages:\n  - name: s\n    type: flower\n    rules:\n"
      "      - {name: r, match: {src_port: [1, 2]}, actions: [swap_mac], verdict: tx}\n  - name: t\n    "
      "type: flower\ndefault: pass\n");
}

TEST(Config, NamesARuleAfterItsContent) {
  const Config one = parse_config(with_rules("  - {match: {dst_port: 80}, verdict: drop}\n"), "f");
  const Config two = parse_config(
      with_rules(
          "  - {match: {dst_port: 80}, verdict: pass}\n  - {verdict: DROP, match: {dst_port: http}}\n"),
      "f");
  EXPECT_EQ(one.rules[0][0].name, two.rules[0][1].name);
  EXPECT_NE(one.rules[0][0].name, two.rules[0][0].name);
  EXPECT_THAT(std::string(one.rules[0][0].name), testing::MatchesRegex("rule-[0-9a-f]{16}"));
}

TEST(Config, SaysWhereAndWhyTheFileIsWrong) {
  const std::string head = kHead;
  const std::pair<std::string, std::string> cases[] = {
      {"", "f:1:1: the file is empty"},
      {"<html>", "f:1:1: a rule file must be a mapping"},
      {"version: 2\nfuture: 1", "f:1:10: unknown version '2'"},
      {"version: 1", "f:1:1: a rule file needs `ports`"},
      {"ports: []", "f:1:8: the list of ports is empty"},
      {"ports: [{name: a}]", "f:1:9: a port needs `iface`"},
      {"ports: [{name: a, iface: b, device: c}]", "f:1:37: a port has either"},
      {"ports: [{name: a, iface: 'b,x=1'}]", "f:1:26: 'b,x=1' cannot name an interface"},
      {"ports: [{name: a, iface: b}, {name: a, iface: c}]", "f:1:37: there is already a port named 'a'"},
      {"ports: [{name: a, iface: b}, {name: c, iface: b}]", "f:1:47: 'b' already belongs to the port 'a'"},
      {"ports: [{name: a, iface: b, queues: 4}]", "f:1:37: queues lists the queues by number"},
      {"ports: [{name: a, iface: b, queues: [256]}]", "f:1:38: '256' is not a queue"},
      {"ports: [{name: a, iface: b, mode: zerocopy}]",
       "f:1:35: unknown mode 'zerocopy'; did you mean 'zero-copy'?"},
      {head + "defualt: drop", "f:3:1: unknown key 'defualt' in a rule file; did you mean 'default'?"},
      {head + "default:", "f:3:1: the key 'default' is empty"},
      {head + "default: next", "f:3:10: `default` needs a final verdict"},
      {head + "services: {web: {}}", "f:3:17: a service needs `source`"},
      {head + "host: [ssh]", "f:3:8: unknown host entry 'ssh'"},
      {head + "host: [arp, {src_port: &a [1, 2, 3, 4], dst_port: *a, ip_ttl: *a, ip_tos: *a}]",
       "f:3:13: host holds more than 256"},
      {head + "stages: [{name: a}, {name: a}]", "f:3:28: there is already a stage named 'a'"},
      {head + "stages: [{name: a, type: flowr}]",
       "f:3:26: unknown stage type 'flowr'; did you mean 'flower'?"},
      {head + "stages: [{name: a, ports: [lan]}]", "f:3:28: unknown port 'lan'"},
      {with_rules("  - drop"), "f:6:5: a rule must be a mapping"},
      {with_rules("  - {name: a}"), "f:6:5: the rule needs `verdict`"},
      {with_rules("  - {name: '', verdict: drop}"), "f:6:12: "},
      {with_rules("  - {verdict: dorp}"), "f:6:15: unknown verdict 'dorp'; did you mean 'drop'?"},
      {with_rules("  - {verdict: forward}"), "f:6:15: forward needs a port"},
      {with_rules("  - {verdict: {forward: lan}}"), "f:6:25: unknown port 'lan'; did you mean 'wan'?"},
      {with_rules("  - {verdict: {goto: nowhere}}"), "f:6:22: unknown stage 'nowhere'"},
      {with_rules("  - {verdict: drop, match: }"), "f:6:21: the key 'match' is empty"},
      {with_rules("  - {verdict: drop, mach: {}}"),
       "f:6:21: unknown key 'mach' in a rule; did you mean 'match'?"},
      {with_rules("  - {verdict: drop, dst_port: 1}"),
       "f:6:21: unknown key 'dst_port' in a rule; fields go under match"},
      {with_rules("  - {verdict: drop, priority: -1}"), "f:6:31: the priority '-1' is not a number"},
      {with_rules("  - {verdict: drop, actions: [swapmac]}"),
       "f:6:31: unknown action 'swapmac'; did you mean 'swap_mac'?"},
      {with_rules("  - {name: a, verdict: drop}\n  - {name: a, verdict: tx}"),
       "f:7:12: this stage already has a rule named 'a', on line 6"},
      {with_rules("  - {verdict: drop}\n  - {verdict: drop}"), "f:7:5: this rule repeats the one on line 6"}};
  for (const auto& [text, error] : cases) EXPECT_THAT(config_error(text), StartsWith(error));
}

TEST(Config, ReportsTheFirstTwentyBadRules) {
  std::string rules;
  for (unsigned i = 0; i < 30; ++i) rules += "  - {match: {dst_port: 70000}, verdict: drop}\n";
  const std::string error = config_error(with_rules(rules));
  EXPECT_EQ(std::count(error.begin(), error.end(), '\n'), 19);
  EXPECT_THAT(error, HasSubstr("\nf:25:24: dst_port"));
}

TEST(Config, GivesAPlaceForEveryDamageToAFile) {
  constexpr std::string_view kTelling = " \t\n:,-[]{}#&*!|>'\"%?/~0a\xff";
  std::mt19937 random(6);
  for (unsigned round = 0; round < 5000; ++round) {
    std::string text(kEverything);
    const size_t at = random() % text.size();
    const size_t erased = round % 10 == 0 ? text.size() : random() % 4;
    text.replace(at, erased, random() % 2, kTelling[random() % kTelling.size()]);
    const std::string error = config_error(text);
    if (error == "(no error)") {
      ASSERT_EQ(reprinted(reprinted(text)), reprinted(text));
    } else {
      ASSERT_TRUE(error.starts_with("f:") && error[2] >= '1' && error[2] <= '9') << error << '\n' << text;
    }
  }
}

TEST(Config, WarnsWhenDefaultDropBreaksArpAndNd) {
  const auto warnings = [](const std::string& text) {
    return parse_config(text + "default: drop\n", "f").warnings;
  };
  const std::string ssh = with_rules("  - {match: {ip_proto: tcp, dst_port: 22}, verdict: pass}\n");
  EXPECT_THAT(warnings(ssh),
              ElementsAre(testing::AllOf(StartsWith("f:7:10: warning: "), HasSubstr("`host: [arp, nd]`"))));
  EXPECT_THAT(warnings(ssh + "host: [arp]\n"), ElementsAre(HasSubstr("also drops IPv6 neighbour discovery")));
  EXPECT_THAT(warnings(ssh + "host: [arp, nd]\n"), ElementsAre());
  EXPECT_THAT(
      warnings(
          ssh +
          "  - {match: {eth_type: arp}, verdict: pass}\n  - {match: {ip_proto: icmpv6}, verdict: pass}\n"),
      ElementsAre());
  EXPECT_THAT(warnings("ports: [{name: a, device: net_null0}]\n"), ElementsAre());
}

TEST(Config, WarnsWhenARuleDropsEverything) {
  const auto warnings = [](const std::string& rules) {
    return parse_config(with_rules(rules), "f").warnings;
  };
  const std::string rest = "  - {name: rest, verdict: drop}\n";
  const std::string arp = "  - {match: {eth_type: arp}, verdict: pass}\n";
  EXPECT_THAT(warnings(rest), ElementsAre(StartsWith("f:6:5: warning: the rule 'rest' also drops ARP and")));
  EXPECT_THAT(warnings(rest + arp + "default: drop\n"), ElementsAre(HasSubstr("'rest' also drops ARP and")));
  EXPECT_THAT(warnings(arp + rest), ElementsAre(HasSubstr("'rest' also drops IPv6")));
  EXPECT_THAT(warnings(rest + "host: [arp, nd]\n"), ElementsAre());
  EXPECT_THAT(warnings(rest + "  - {priority: 1, verdict: pass}\n"), ElementsAre());
  EXPECT_THAT(warnings("  - {match: {ip_proto: udp}, verdict: drop}\n"), ElementsAre());
}

TEST(Config, WarnsOfMasksThatAreHardlyMeant) {
  const auto warnings = [](const std::string& match) {
    return parse_config(with_rules("  - {match: {" + match + "}, verdict: drop}\n"), "f").warnings;
  };
  const std::pair<const char*, const char*> odd[] = {
      {"src_ip: 10.0.0.0/0.0.0.255", "you may mean 10.0.0.0/24"},
      {"dst_ip: [10.0.0.1, 10.1.0.5/0.0.255.255]", "Cisco"},
      {"ip_tos: 0x10/0x0f", "wholly outside"},
      {"tcp_flags: syn/ack", "wholly outside"}};
  for (const auto& [match, doubt] : odd) EXPECT_THAT(warnings(match), ElementsAre(HasSubstr(doubt)));
  for (const char* match : {"src_ip: 0.0.0.1/0.0.0.255", "src_ip: 10.0.0.1/255.0.0.0", "src_ip: 10.0.0.1/8",
                            "ip_tos: 0/0x0f", "ip_tos: 0x10/0xf0"})
    EXPECT_THAT(warnings(match), ElementsAre()) << match;
}

TEST(Config, NamesAFileThatCannotBeRead) {
  const ScratchDirectory scratch;
  const auto load_error = [](const std::string& file) { return input_error([&] { load_config(file); }); };
  EXPECT_EQ(load_error(scratch.path("absent")),
            scratch.path("absent") + ": cannot read the file: No such file or directory");
  EXPECT_THAT(load_error(scratch.path("")), HasSubstr("Is a directory"));
  std::filesystem::resize_file(scratch.write("huge", ""), uintmax_t{2} << 30);
  EXPECT_THAT(load_error(scratch.path("huge")), HasSubstr("larger than the limit of 1024 MiB"));
}

TEST(Config, InstallGivesThePlaceOfARuleThatThePolicyRefuses) {
  Config config = parse_config(kEverything, "f");
  config.rules[2][0].match = "\xff";
  Policy policy({.ports = config.port_names()});
  EXPECT_THAT(input_error([&] { install(policy, config); }), StartsWith("f:21:9: "));
  EXPECT_TRUE(policy.layout().stages.empty());
}

TEST(ConfigPrinter, WritesCommentsThatLoadAgain) {
  const Config config = parse_config(with_rules("  - {name: a, verdict: drop}"), "f");
  std::string text;
  ConfigPrinter printer(text);
  printer.begin(config.ports, config.host, config.control);
  printer.stage(config.layout.stages[0]);
  printer.rule(config.rules[0][0], "expires in 5m\nsecond: line");
  printer.end(config.layout);
  EXPECT_THAT(text, HasSubstr("verdict: drop}  # expires in 5m\n"));
  EXPECT_EQ(reprinted(text), print_config(config));
}

}  // namespace
}  // namespace weir::test
