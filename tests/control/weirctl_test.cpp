// The real weirctl against the in-process server.
#include <random>

#include "tests/control/daemon.h"
#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "weir/base/text.h"
#include "weir/config/yaml.h"

namespace weir::test {
namespace {

using testing::ContainsRegex;
using testing::StartsWith;

// The text at a path of keys and list indexes.
std::string json_at(const std::string& json, std::initializer_list<std::string> path) {
  const YamlDocument document(json);
  const Node* node = &document.root();
  for (const std::string& step : path) {
    node = node->kind() == Node::Kind::List ? &node->items()[std::stoul(step)] : node->find(step);
    if (node == nullptr) return "(no " + step + ")";
  }
  return std::string(node->text());
}

TEST(Weirctl, ExitsWith2OnBadUsageAnd1WithoutADaemon) {
  Daemon daemon;
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{}, "no command"},
      {{"tcpdump"}, "did you mean 'capture'"},
      {{"stauts"}, "did you mean"},
      {{"status", "--jsn"}, "did you mean 'json'"},
      {{"status", "--ttl", "1m"}, "status takes no --ttl"},
      {{"add", "edge"}, "too few arguments"},
      {{"confirm", "now"}, "too many arguments"},
      {{"add", "edge", "{verdict: drop}", "--ttl"}, "ttl"},
      {{"add", "edge", "{verdict: drop}", "--ttl", "soon"}, "--ttl: 'soon' is not a duration"},
      {{"apply", daemon.scratch().path("absent.yaml")}, "absent.yaml: "},
      {{"batch", daemon.scratch().path("")}, "cannot read it"},
      {{"explain"}, "give the packet in one way"},
      {{"explain", "dst_port=1", "--frame", "2"}, "--frame needs --capture"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = daemon.weirctl(arguments);
    EXPECT_EQ(outcome.status, 2) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_THAT(daemon.weirctl({"add", "--help"}).out, HasSubstr("--ttl DURATION"));
  EXPECT_THAT(daemon.weirctl({"--help"}).out, ContainsRegex("list \\.\\.\\.\n {30}Load"));
  const Outcome alone =
      run({build_path("bin/weirctl"), "status", "--control", daemon.scratch().path("none.sock")});
  EXPECT_EQ(alone.status, 1);
  EXPECT_THAT(alone.err, HasSubstr("is weir running"));
}

TEST(Weirctl, ShowsPortsQueuesAndLosses) {
  const PortReport wan{.name = "wan",
                       .iface = "test0",
                       .driver = "veth",
                       .mode = "native",
                       .link_up = true,
                       .mtu = 1500,
                       .rx = {1, 42},
                       .host = {5, 300},
                       .unfiltered = {1, 60},
                       .losses = {.nic = 2, .tx_full = 7},
                       .queues = {{.id = 0, .lcore = 1}, {.id = 1, .lcore = 2, .rx = {1, 42}}}};
  Daemon daemon(usual_rules(), {.ports = {{wan}, {.total = 64, .free = 60, .receiving = 4}}});
  daemon.send_udp(53);
  EXPECT_THAT(daemon.weirctl({"status"}).out, ContainsRegex("wan +test0 +veth +native +up +1500 +0@1 1@2"));
  EXPECT_EQ(json_at(daemon.weirctl({"--json", "status"}).out, {"ports", "0", "mode"}), "native");
  EXPECT_THAT(daemon.weirctl({"stats"}).out, HasSubstr("wan: lost, not dropped by a rule: nic 2, tx_full 7"));
  EXPECT_THAT(daemon.weirctl({"stats"}).out, HasSubstr("wan: 1 packet went"));
  const std::string stats = daemon.weirctl({"stats", "--json"}).out;
  EXPECT_EQ(json_at(stats, {"packets"}), "6");
  EXPECT_EQ(json_at(stats, {"rules", "0", "packets"}), "1");
  EXPECT_EQ(json_at(stats, {"losses", "total"}), "9");
  EXPECT_EQ(json_at(stats, {"ports", "0", "queues", "1", "rx", "bytes"}), "42");
  EXPECT_EQ(json_at(stats, {"buffers", "receiving"}), "4");
}

TEST(Weirctl, AddsAndDeletes) {
  Daemon daemon;
  const std::string rule = "{name: web2, match: {dst_port: 80}, verdict: drop}";
  EXPECT_EQ(daemon.weirctl({"add", "edge", rule, "--ttl", "30m"}).status, 0);
  EXPECT_EQ(daemon.send_udp(80), Verdict::Drop);
  EXPECT_THAT(daemon.weirctl({"rules"}).out, HasSubstr("expires in 29m"));
  EXPECT_EQ(daemon.weirctl({"add", "edge", rule}).status, 2);
  EXPECT_EQ(daemon.weirctl({"add", "edge", rule, "--replace"}).status, 0);
  EXPECT_EQ(daemon.rule_packets()["edge/web2"], 1U);
  EXPECT_THAT(daemon.weirctl({"add", "edge", "{match: {dst_port: 70000}, verdict: drop}"}).err,
              StartsWith("<rule>:1:20: "));

  EXPECT_EQ(daemon.weirctl({"del", "edge", "web2", "absent"}).status, 2);
  EXPECT_EQ(daemon.send_udp(80), Verdict::Drop);
  EXPECT_EQ(daemon.weirctl({"del", "edge", "web2", "absent", "--if-exists"}).status, 0);
  EXPECT_EQ(daemon.send_udp(80), Verdict::Forward);

  const std::string told = daemon.weirctl({"add", "inner", "{verdict: drop}"}).err;
  EXPECT_THAT(told, HasSubstr("goes by " + daemon.rule_names().back().substr(6) + "\n"));
}

TEST(Weirctl, ATtlNeverTakesAFilesRuleAway) {
  Daemon daemon;
  const std::string before = daemon.ask("rules");
  const std::string rule = R"({"name":"web","verdict":"drop"})";
  for (const Outcome& outcome :
       {daemon.weirctl({"add", "edge", rule, "--replace", "--ttl", "1ms"}),
        daemon.weirctl({"batch", "-"}, R"({"op":"put","stage":"edge","ttl":"1ms","rule":)" + rule + "}"),
        daemon.weirctl({"batch", "-", "--ttl", "1ms"},
                       R"({"op":"replace","stage":"edge","rule":)" + rule + "}")}) {
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr("under another name"));
  }
  EXPECT_EQ(daemon.ask("rules"), before);
  EXPECT_EQ(daemon.weirctl({"add", "edge", rule, "--replace"}).status, 0);
}

TEST(Weirctl, RulesLoadAgainWithUsersTextIntact) {
  Daemon daemon;
  const std::string names[] = {"null", "053", "a: b, #c", "\"q\" \\ '", "-x", "雪 😀", "{}", " padded "};
  std::string lines;
  for (const std::string& name : names) {
    lines += R"({"op":"add","stage":"inner","ttl":"1h","rule":{"name":)" + yaml_quoted(name) +
             R"(,"match":{"src_ip":["2001:db8::/32","192.0.2.1"]},"actions":["swap_mac"],"verdict":"tx"}})"
             "\n";
  }
  ASSERT_EQ(daemon.weirctl({"batch", "-"}, lines).status, 0);
  const std::string dump = daemon.weirctl({"rules"}).out;
  const Daemon again(dump);
  EXPECT_EQ(again.rule_names(), daemon.rule_names());
  EXPECT_EQ(again.apply(dump), "rules: 10 unchanged\n");
  const std::string stats = daemon.weirctl({"stats", "--json"}).out;
  for (size_t i = 0; i < std::size(names); ++i) {
    EXPECT_EQ(json_at(stats, {"rules", std::to_string(2 + i), "name"}), names[i]);
  }
  EXPECT_EQ(daemon.weirctl({"del", "inner", "--", "-x"}).status, 0);
}

TEST(Weirctl, AppliesAndConfirms) {
  Daemon daemon;
  const std::string next = with_ports("stages: [{name: edge, type: flower}]\n");
  const Outcome dry = daemon.weirctl({"apply", "-", "--dry-run", "--json"}, next);
  EXPECT_EQ(json_at(dry.out, {"removed", "1", "name"}), "web");
  EXPECT_EQ(json_at(dry.out, {"settings", "0"}), "stages");
  EXPECT_EQ(daemon.send_udp(53), Verdict::Drop);

  const Outcome bad = daemon.weirctl({"apply", "-"}, with_ports("defualt: drop\n"));
  EXPECT_EQ(bad.status, 2);
  EXPECT_THAT(bad.err, StartsWith("<stdin>:3:1: "));
  EXPECT_THAT(daemon.log(), ElementsAre(StartsWith("could not apply <stdin>: <stdin>:3:1: ")));

  const std::string file = daemon.scratch().write("next.yaml", next);
  for (const std::string ending : {"rollback", "confirm"}) {
    EXPECT_THAT(daemon.weirctl({"apply", file, "--confirm-within", "60s"}).err,
                HasSubstr("rolls back in 1m"));
    EXPECT_EQ(daemon.send_udp(53), Verdict::Pass);
    EXPECT_EQ(daemon.weirctl({ending}).status, 0);
    EXPECT_EQ(daemon.send_udp(53), ending == "confirm" ? Verdict::Pass : Verdict::Drop);
  }
  EXPECT_EQ(daemon.weirctl({"confirm"}).status, 1);
}

TEST(Weirctl, ExplainsAlikeLiveAndOfflineAndCountsNothing) {
  Daemon daemon;
  const std::string capture =
      daemon.scratch().write("two.pcap", pcap_file({ethernet(ipv4(udp(1, 80))), ethernet(ipv4(udp(1, 53)))}));
  const std::string before = daemon.ask("stats", {{"format", "json"}});
  const std::vector<std::string> ways[] = {
      {"explain", "ip_proto=udp", "dst_port=53"},
      {"explain", "--capture", capture, "--frame", "2", "--in-port", "lan"},
      {"explain", "--json", "--hex",
       "020000000002 020000000001 0800 4500001c000000004011 0000 c0000201 c6336401 0001003500080000"}};
  for (std::vector<std::string> arguments : ways) {
    const Outcome live = daemon.weirctl(arguments);
    EXPECT_EQ(live.status, 0) << live.err;
    EXPECT_THAT(live.out, testing::AllOf(HasSubstr("dns"), HasSubstr("rules.yaml"), HasSubstr("drop")));
    arguments.insert(arguments.end(), {"--config", daemon.rule_file()});
    arguments.insert(arguments.begin(),
                     {build_path("bin/weirctl"), "--control", daemon.scratch().path("none.sock")});
    EXPECT_EQ(run(arguments).out, live.out);
  }
  EXPECT_EQ(daemon.ask("stats", {{"format", "json"}}), before);
}

TEST(WeirctlBatch, TakesFilesAsPeopleSaveThem) {
  Daemon daemon;
  const Outcome outcome = daemon.weirctl(
      {"batch", "-", "--json", "--if-exists"},
      "\xef\xbb\xbf"
      R"({"op":"add","stage":"edge","rule":{"name":"\ud83d\ude00","match":{"dst_port":"0x9"},"verdict":"DROP"}})"
      "\r\n\r\n \t\n"
      R"(  { "rule" : {"name": 7, "priority": 5, "match": {"dst_port": [1, "2-3"]}, "verdict": {"goto": "inner"}}, "stage":"edge", "op":"put" } )"
      "\n"
      R"({"op":"replace","stage":"edge","rule":{"name":"web","priority":1000,"verdict":"next"}})"
      "\n"
      R"({"op":"del","stage":"edge","name":"absent"})"
      "\n"
      R"({"op":"del","stage":"edge","name":"dns"})");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(json_at(outcome.out, {"changes"}), "5");
  EXPECT_THAT(daemon.rule_names(), ElementsAre("edge/7", "edge/😀", "edge/web"));
  EXPECT_EQ(daemon.send_udp(9), Verdict::Drop);
  EXPECT_EQ(daemon.weirctl({"batch", "-"}, "").status, 0);
}

TEST(WeirctlBatch, NamesThePlaceOfEveryMistakeAndChangesNothing) {
  // Each line has a ^ before the character that its error should point at.
  const std::pair<std::string, const char*> cases[] = {
      {R"({"op":"del","stage":"edge","name":^"absent"})", "has no rule 'absent'"},
      {R"({"op":^"dle","stage":"edge","name":"web"})", "unknown op"},
      {R"({"op":"del",^"stgae":"edge","name":"web"})", "did you mean 'stage'"},
      {R"({"op":"del","stage":^"egde","name":"web"})", "did you mean 'edge'"},
      {R"({"op":"del","stage":"edge","name":"web",^"name":"dns"})", "repeated"},
      {R"(^{"op":"del","stage":"edge"})", "\"name\" is missing"},
      {R"({"op":"del","stage":"edge","name":^null})", "found nothing"},
      {R"({"op":"add","stage":"edge","rule":^{"name":"dns","verdict":"drop"}})", "already has"},
      {R"({"op":"add","stage":"edge","rule":{"name":"雪雪","match":{"dst_port":^70000},"verdict":"drop"}})",
       "70000"},
      {R"({"op":"add","stage":"edge","rule":{"match":{"ip_ttl":1,^"ip_ttl":2},"verdict":"drop"}})",
       "repeated"},
      {R"({"op":"add","stage":"edge","rule":{"match":{"ip_ttl":^0x10},"verdict":"drop"}})", "double quotes"},
      {R"({"op":"add","stage":"edge","rule":^{"name":"g","verdict":{"goto":"nowhere"}}})",
       "no stage 'nowhere'"},
      {R"({"op":"add","stage":"edge","ttl":^"soon","rule":{"verdict":"drop"}})", "not a duration"},
      {R"({"op":"add","stage":"edge","rule":{"verdict":"drop"}^)", "not valid JSON"},
      {R"({"op":"del","stage":"edge","name":"we^)", "not closed"},
      {R"({"op":"del","stage":"edge","name":"web"^)", "one line"},
      {R"({"op":"del" ^"stage":"edge"})", "not valid JSON"},
      {R"({"op":"del","stage":"edge","name":"web"} ^{})", "more behind"},
      {"{\"op\":\"del\",\"name\":\"caf^\xe9\"}", "not UTF-8"},
      {R"(^["op"])", "expected a JSON object"},
      {"{\"op\":" + std::string(31, '[') + "^" + std::string(5000, '[') + "}", "nest deeper"},
  };
  Daemon daemon;
  const std::string before = daemon.ask("rules");
  std::string lines = R"({"op":"add","stage":"inner","rule":{"verdict":"drop"}})"
                      "\n\n";
  for (const auto& [marked, cause] : cases) lines += std::string(marked).erase(marked.find('^'), 1) + "\n";
  const std::string file = daemon.scratch().write("changes.jsonl", lines);
  const Outcome outcome = daemon.weirctl({"batch", file, "--json"});
  EXPECT_EQ(outcome.status, 2);

  std::istringstream errors(outcome.err);
  size_t line_number = 2;
  for (const auto& [marked, cause] : cases) {
    const auto column = 1 + std::count_if(marked.begin(), marked.begin() + marked.find('^'),
                                          [](char byte) { return (byte & 0xc0) != 0x80; });
    std::string error;
    std::getline(errors, error);
    EXPECT_THAT(error,
                StartsWith(file + ":" + std::to_string(++line_number) + ":" + std::to_string(column) + ": "));
    EXPECT_THAT(error, HasSubstr(cause));
  }
  EXPECT_EQ(json_at(outcome.out, {"errors", "1", "index"}), "2");
  EXPECT_EQ(daemon.ask("rules"), before);
}

// Five-tuples have a quick reader of their own. An op in capitals sends a line to the general one instead.
TEST(WeirctlBatch, ReadsPlainLinesAsItReadsAnyOther) {
  std::mt19937 random(1);
  const auto pick = [&](std::initializer_list<const char*> choices) -> std::string {
    return choices.begin()[random() % choices.size()];
  };
  const auto object = [&](std::vector<std::string> members, bool optional) {
    std::shuffle(members.begin(), members.end(), random);
    if (optional) members.resize(1 + random() % members.size());
    std::string text;
    for (const std::string& member : members)
      text += (text.empty() ? pick({"{", "{ "}) : pick({",", " , "})) + member;
    return text + "}";
  };
  const auto address = [&] {
    return '"' + pick({"192.0.2.7", "0.0.0.0", "255.255.255.255", "10.01.0.1"}) +
           pick({"", "/32", "/25", "/1", "/0"}) + '"';
  };
  const auto ports = [&] { return pick({"0", "65535", "\"53\"", "\"0-65535\"", "\"7-7\"", "\"10-200\""}); };
  std::string good;
  std::string damaged;
  for (unsigned i = 0; i < 3000; ++i) {
    const std::string match =
        object({"\"src_ip\":" + address(), "\"dst_ip\": " + address(), "\"src_port\":" + ports(),
                "\"dst_port\" :" + ports(), "\"ip_proto\":" + pick({"6", "17", "\"tcp\"", "\"udp\"", "132"})},
               true);
    const std::string name = R"("name":"r)" + std::to_string(i) + '"';
    std::vector<std::string> rule = {name, "\"match\":" + match,
                                     "\"verdict\":" + pick({"\"drop\"", "\"pass\"", "\"tx\""})};
    if (i % 2 == 0) rule.push_back("\"priority\":" + pick({"0", "16777215"}));
    std::string line = object({R"("stage":"edge")", "\"rule\":" + object(rule, false)}, false).substr(1);
    good += R"({"op":"add",)" + line +
            (i % 7 == 0 ? "\n{\"op\":\"del\",\"stage\":\"edge\"," + name + "}\r\n" : "\n");
    line.replace(random() % line.size(), random() % 2,
                 pick({"", "9", "0", "\"", ",", "}", " ", "-", "\\", "\xff"}));
    damaged += R"({"op":"add",)" + line + "\n";
  }
  for (const std::string& lines : {good, damaged}) {
    std::string general = lines;
    for (size_t at = 0; (at = general.find(R"({"op":")", at)) != std::string::npos;)
      general[at += 7] &= ~0x20;
    const Daemon one;
    const Daemon other;
    const Outcome quick = one.weirctl({"batch", "-"}, lines);
    EXPECT_EQ(quick.status, lines == good ? 0 : 2);
    EXPECT_EQ(quick.err, other.weirctl({"batch", "-"}, general).err);
    EXPECT_EQ(one.ask("rules"), other.ask("rules"));
  }
}

TEST(WeirctlBatch, StreamsALongFileAsOneTransaction) {
  Daemon daemon;
  std::string lines;
  for (int port = 1000; port < 11000; ++port) {
    lines += R"({"op":"add","stage":"edge","rule":{"match":{"dst_port":)" + std::to_string(port) +
             R"(},"verdict":"drop"}})"
             "\n";
  }
  const std::pair<std::string, const char*> bad_files[] = {
      {lines + R"({"op":"del","stage":"edge","name":"absent"})", "<stdin>:10001:35: "},
      {lines.substr(0, lines.size() - 9), "<stdin>:10000:"},
      {lines + std::string(5 << 20, ' '), "<stdin>:10001:1: the line is longer than 4 MiB"},
      {"\xff\xfe{", "<stdin>:1:1: the file is in UTF-16"}};
  for (const auto& [text, start] : bad_files) {
    const Outcome outcome = daemon.weirctl({"batch", "-"}, text);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, StartsWith(start));
  }
  EXPECT_EQ(daemon.weirctl({"batch", "-", "--dry-run"}, lines).err, "10000 changes would be made\n");
  EXPECT_EQ(daemon.send_udp(1000), Verdict::Pass);
  EXPECT_EQ(daemon.weirctl({"batch", "-"}, lines).err, "10000 changes made\n");
  EXPECT_EQ(daemon.send_udp(1000), Verdict::Drop);
  EXPECT_EQ(daemon.send_udp(10999), Verdict::Drop);
}

}  // namespace
}  // namespace weir::test
