// apply, SIGHUP, confirm and roll-back.
#include <algorithm>
#include <random>

#include "tests/control/daemon.h"
#include "weir/control/numbering.h"

namespace weir::test {
namespace {

using testing::Pair;

std::string edge_with(std::string_view rules, std::string_view rest = "") {
  return with_ports("stages: [{name: edge, type: flower, rules: [" + std::string(rules) + "]}]\n" +
                    std::string(rest));
}

constexpr std::pair<std::string_view, std::string_view> kUnconfirmedForAnHour{"confirm_within_ms", "3600000"};

TEST(Reload, ChangesOnlyTheDifference) {
  Daemon daemon(edge_with(
      "{name: a, match: {dst_port: 1}, verdict: drop}, {name: b, match: {dst_port: 2}, verdict: drop},"
      "{name: c, match: {dst_port: 3}, verdict: drop}, {name: d, match: {dst_port: 4}, verdict: drop},"
      "{name: e, match: {dst_port: 5}, verdict: drop}"));
  for (uint16_t port = 1; port <= 5; ++port) daemon.send_udp(port);
  const std::string next = edge_with(
      "\n{name: e, match: {dst_port: 5}, verdict: drop}, {name: a, match: {dst_port: '1'}, verdict: DROP},"
      "\n{name: new, match: {dst_port: 9}, verdict: drop}, {name: b, match: {dst_port: 2}, verdict: drop},"
      "\n{name: d, match: {dst_port: 4}, verdict: tx}",
      "default: drop");
  const std::string report =
      "removed  edge: {name: c, match: {dst_port: 3}, verdict: drop}\n"
      "moved    edge: {name: e, match: {dst_port: 5}, verdict: drop}\n"
      "added    edge: {name: new, match: {dst_port: 9}, verdict: drop}\n"
      "changed  edge: {name: d, match: {dst_port: 4}, verdict: tx}\n"
      "rules: 1 added, 1 removed, 1 changed, 1 moved, 2 unchanged; settings changed: default\n";
  const std::string before = daemon.ask("rules");
  EXPECT_EQ(daemon.apply(next, {{"dry_run", "1"}}), report);
  EXPECT_EQ(daemon.ask("rules"), before);
  EXPECT_THAT(daemon.log(), IsEmpty());

  EXPECT_EQ(daemon.apply(next), report);
  EXPECT_THAT(daemon.rule_packets(), ElementsAre(Pair("edge/a", 1), Pair("edge/b", 1), Pair("edge/d", 0),
                                                 Pair("edge/e", 1), Pair("edge/new", 0)));
  EXPECT_THAT(daemon.log(), ElementsAre(HasSubstr("next.yaml: rules: 1 added")));
  const std::string version = daemon.status("policy_version");
  EXPECT_EQ(daemon.apply(next), "rules: 5 unchanged\n");
  EXPECT_EQ(daemon.status("policy_version"), version);
}

TEST(Reload, KeepsRunTimeRulesUnlessTheFileTakesTheirName) {
  Daemon daemon;
  daemon.put("edge", "{name: kept, match: {dst_port: 7}, verdict: drop}");
  daemon.put("edge", "{name: taken, match: {dst_port: 8}, verdict: drop}", 1h);
  daemon.put("edge", "{name: dns, priority: 1000, match: {dst_port: 53}, verdict: tx}");
  daemon.send_udp(7);
  daemon.send_udp(8);
  EXPECT_THAT(daemon.apply(edge_with("{name: taken, match: {dst_port: 8}, verdict: drop}")),
              HasSubstr("adopted  edge: {name: taken"));
  EXPECT_THAT(daemon.rule_packets(),
              ElementsAre(Pair("edge/dns", 0), Pair("edge/kept", 1), Pair("edge/taken", 1)));
  EXPECT_THAT(daemon.ask("rules"), Not(HasSubstr("expires")));
  daemon.apply(edge_with(""));
  EXPECT_THAT(daemon.rule_names(), ElementsAre("edge/kept", "edge/dns"));
}

TEST(Reload, LosesRunTimeRulesWithTheirStageOnlyWhenTold) {
  for (const auto& [stage, rule] : {std::pair("inner", "{name: mine, verdict: drop}"),
                                    std::pair("edge", "{name: mine, verdict: {goto: inner}}")}) {
    Daemon daemon;
    daemon.put(stage, rule);
    const std::string before = daemon.ask("rules");
    EXPECT_THAT(failure_of<InputError>([&] { daemon.apply(edge_with("")); }),
                testing::AllOf(HasSubstr("'mine'"), HasSubstr("--drop-orphans")));
    EXPECT_EQ(daemon.ask("rules"), before);
    EXPECT_THAT(daemon.apply(edge_with(""), {{"drop_orphans", "1"}}), HasSubstr("1 orphaned"));
    EXPECT_THAT(daemon.rule_names(), IsEmpty());
  }
}

TEST(Reload, APortChangeNeedsARestart) {
  Daemon daemon;
  const std::string before = daemon.ask("rules");
  const std::pair<const char*, const char*> cases[] = {
      {"{name: wan, iface: test0}", "removes the port 'lan'"},
      {"{name: wan, iface: test0}, {name: lan, iface: test9}", "changes the port 'lan'"},
      {"{name: wan, iface: test0, queues: [0]}, {name: lan, iface: test1}", "changes the port 'wan'"},
      {"{name: wan, iface: test0}, {name: lan, iface: test1}, {name: dmz, iface: test2}",
       "adds the port 'dmz'"}};
  for (const auto& [ports, cause] : cases) {
    const std::string file = std::string("version: 1\nhost: [arp]\nports: [") + ports + "]";
    EXPECT_THAT(failure_of([&] { daemon.apply(file); }),
                testing::AllOf(HasSubstr(cause), HasSubstr("restart")));
  }
  EXPECT_EQ(daemon.ask("rules"), before);
  EXPECT_THAT(daemon.host().matches, IsEmpty());
}

TEST(Reload, ChangesHostWithTheRulesOrNeither) {
  Daemon daemon;
  const std::string next = edge_with("", "host: [{ip_proto: tcp, dst_port: 22}]");
  daemon.refuse_host = true;
  EXPECT_THAT(failure_of([&] { daemon.apply(next); }), HasSubstr("the XDP map is full"));
  EXPECT_EQ(daemon.send_udp(53), Verdict::Drop);
  daemon.refuse_host = false;
  daemon.apply(next);
  EXPECT_EQ(daemon.host(), parse_config(next, "next.yaml").host);
  EXPECT_EQ(daemon.send_udp(53), Verdict::Pass);
}

TEST(Reload, OnRequestReadsTheFileThatTheDaemonStartedWith) {
  Daemon daemon;
  daemon.apply(edge_with(""));
  const auto reload = [&](const std::string& text) {
    const size_t lines = daemon.log().size();
    daemon.scratch().write("rules.yaml", text);
    daemon.server().request_reload();
    EXPECT_TRUE(eventually([&] { return daemon.log().size() == lines + 1; }));
    return daemon.log().back();
  };
  EXPECT_THAT(reload(usual_rules()), HasSubstr("applied " + daemon.rule_file() + ": rules: 2 added"));
  EXPECT_THAT(reload(edge_with("\n{verdict: dorp}")), HasSubstr("rules.yaml:4:11: unknown verdict"));
  EXPECT_THAT(reload(""), HasSubstr("could not apply"));
  EXPECT_THAT(daemon.ask("status"), HasSubstr("could not apply"));
  EXPECT_EQ(daemon.send_udp(53), Verdict::Drop);
}

TEST(Confirm, TheDaemonRollsBackByItself) {
  Daemon daemon;
  daemon.apply(
      edge_with("{name: web, match: {dst_port: 80}, verdict: {forward: lan}}", "host: [arp]\ndefault: tx"),
      {{"confirm_within_ms", "100"}});
  daemon.send_udp(80);
  ASSERT_TRUE(eventually([&] { return daemon.log().size() == 2; }));
  EXPECT_THAT(daemon.log()[1], HasSubstr("(not confirmed in time): rules: 1 added, 1 unchanged"));
  EXPECT_THAT(daemon.host().matches, IsEmpty());
  EXPECT_EQ(daemon.send_udp(53), Verdict::Drop);
  EXPECT_EQ(daemon.send_udp(9), Verdict::Pass);
  EXPECT_EQ(daemon.rule_packets()["edge/web"], 1U);
  EXPECT_THAT(daemon.status("rule_file"), testing::EndsWith("rules.yaml"));
  EXPECT_THAT(failure_of([&] { daemon.ask("confirm"); }), HasSubstr("rolled back"));
}

TEST(Confirm, KeepsTheChangeAndComesBeforeAnyOther) {
  Daemon daemon;
  daemon.apply(edge_with(""), {kUnconfirmedForAnHour});
  EXPECT_THAT(daemon.ask("status"), HasSubstr("UNCONFIRMED"));
  EXPECT_THAT(failure_of([&] { daemon.apply(usual_rules()); }), HasSubstr("waiting to be confirmed"));
  EXPECT_THAT(daemon.apply(usual_rules(), {{"dry_run", "1"}}), HasSubstr("2 added"));
  daemon.ask("confirm");
  EXPECT_EQ(daemon.status("roll_back_in_ms"), "null");
  EXPECT_THAT(failure_of([&] { daemon.ask("rollback"); }), HasSubstr("no change is waiting"));
  EXPECT_THAT(daemon.rule_names(), IsEmpty());
}

TEST(Confirm, RollBackRestoresRunTimeRulesWithTheirTime) {
  Daemon daemon;
  daemon.put("inner", "{name: orphan, verdict: next}");
  daemon.put("inner", "{name: lapses, verdict: next}", 150ms);
  daemon.put("edge", "{name: taken, match: {dst_port: 7}, verdict: drop}", 1h);
  daemon.put("edge", "{name: renewed, match: {dst_port: 8}, verdict: drop}");
  daemon.apply(edge_with("{name: taken, verdict: tx}, {name: renewed, verdict: tx}"),
               {kUnconfirmedForAnHour, {"drop_orphans", "1"}});
  daemon.put("edge", "{name: renewed, match: {dst_port: 8}, verdict: {forward: lan}}");
  daemon.put("edge", "{name: meanwhile, match: {dst_port: 9}, verdict: drop}");
  daemon.ask("rollback");
  EXPECT_TRUE(eventually([&] { return daemon.rule_names().size() == 6; }));
  EXPECT_THAT(daemon.rule_names(),
              testing::UnorderedElementsAre("edge/taken", "edge/renewed", "edge/meanwhile", "edge/dns",
                                            "edge/web", "inner/orphan"));
  EXPECT_EQ(daemon.send_udp(7), Verdict::Drop);
  EXPECT_EQ(daemon.send_udp(8), Verdict::Forward);
  EXPECT_THAT(daemon.ask("rules"), HasSubstr("expires in 59m"));
}

TEST(Confirm, RulesRollBackEvenWhileHostCannot) {
  Daemon daemon;
  daemon.apply(edge_with("", "host: [arp]"), {{"confirm_within_ms", "300"}});
  daemon.refuse_host = true;
  EXPECT_TRUE(eventually([&] { return daemon.send_udp(53) == Verdict::Drop; }));
  daemon.refuse_host = false;
  EXPECT_TRUE(eventually([&] { return daemon.host().matches.empty(); }));
}

TEST(Numbering, InsertingAtOnePlaceSeldomRenumbersTheOthers) {
  std::vector<uint64_t> numbers = control::number_rules(std::vector<uint64_t>(10), {}).sequences;
  int renumberings = 0;
  for (int round = 0; round < 200; ++round) {
    std::vector<uint64_t> current = numbers;
    current.insert(current.begin() + 5, 0);
    const control::Numbering next = control::number_rules(current, numbers);
    ASSERT_EQ(std::adjacent_find(next.sequences.begin(), next.sequences.end(), std::greater_equal<>()),
              next.sequences.end());
    ASSERT_THAT(next.moved, testing::Each(false));
    for (size_t i = 0; i < current.size(); ++i) {
      ASSERT_TRUE(next.sequences[i] == current[i] ||
                  !std::binary_search(numbers.begin(), numbers.end(), next.sequences[i]));
    }
    renumberings += next.sequences[0] != current[0];
    numbers = next.sequences;
  }
  EXPECT_GT(renumberings, 0);
  EXPECT_LT(renumberings, 12);
}

// A file of overlapping rules that is edited at random.
class RandomFile {
 public:
  void edit() {
    for (unsigned count = random_() % 6; count > 0; --count) {
      std::vector<Rule>& rules = stages_[random_() % 2];
      const auto anywhere = [&] { return rules.begin() + random_() % (rules.size() + 1); };
      const auto chosen = anywhere();
      const unsigned how = random_() % 5;
      if (chosen == rules.end() || how == 0) {
        rules.insert(anywhere(), {"r" + std::to_string(names_++), random_body(), 1000});
      } else if (how == 1) {
        chosen->body = random_body();
      } else if (how == 2) {
        chosen->priority = 999 + random_() % 3;
      } else {
        const Rule taken = *chosen;
        rules.erase(chosen);
        if (how == 3 || rules.size() < 12) rules.insert(anywhere(), taken);
      }
    }
    if (random_() % 8 == 0) reversed_ = !reversed_;
  }

  std::string text() const {
    std::string text = "stages:\n";
    for (const size_t stage : {size_t{reversed_}, size_t{!reversed_}}) {
      text += "- {name: s" + std::to_string(stage) + ", type: flower, rules: [\n";
      for (const Rule& rule : stages_[stage]) {
        text += "  {name: " + rule.name + ", priority: " + std::to_string(rule.priority) + ", " + rule.body +
                "},\n";
      }
      text += "  ]}\n";
    }
    return with_ports(text);
  }

  // By "STAGE/NAME": what must stay the same for a rule to keep its counters.
  std::map<std::string, std::string> bodies() const {
    std::map<std::string, std::string> bodies;
    for (const size_t stage : {0, 1}) {
      for (const Rule& rule : stages_[stage])
        bodies["s" + std::to_string(stage) + "/" + rule.name] = rule.body;
    }
    return bodies;
  }

 private:
  struct Rule {
    std::string name;
    std::string body;
    unsigned priority;
  };

  std::string random_body() {
    const char* const verdicts[] = {"drop", "tx", "next", "{forward: lan}"};
    const unsigned low = random_() % 16;
    const unsigned high = low + 1 + random_() % 3;
    return "match: {dst_port: " + std::to_string(low) + "-" + std::to_string(high) +
           "}, verdict: " + verdicts[random_() % 4];
  }

  std::mt19937 random_{2026};
  std::vector<Rule> stages_[2];
  unsigned names_ = 0;
  bool reversed_ = false;
};

TEST(Reload, RandomEditsEndAsAFreshLoadDoes) {
  const auto add_run_time_rule = [](const Daemon& daemon) {
    daemon.put("s0", "{name: mine, priority: 1000, match: {dst_port: 4-12}, verdict: pass}");
  };
  const auto listing = [](const Daemon& daemon) {
    const std::string json = daemon.ask("rules", {{"format", "json"}});
    return json.substr(json.find("\"rules\""));
  };
  RandomFile file;
  Daemon daemon(file.text());
  add_run_time_rule(daemon);
  for (int round = 0; round < 150; ++round) {
    SCOPED_TRACE(round);
    std::map<std::string, std::string> old_bodies = file.bodies();
    std::map<std::string, uint64_t> old_packets = daemon.rule_packets();
    file.edit();
    if (round % 5 == 4) {
      const std::string before = listing(daemon);
      daemon.apply(file.text(), {kUnconfirmedForAnHour});
      daemon.ask("rollback");
      ASSERT_EQ(listing(daemon), before);
    }
    daemon.apply(file.text());

    std::map<std::string, uint64_t> packets = daemon.rule_packets();
    ASSERT_EQ(packets["s0/mine"], old_packets["s0/mine"]);
    for (const auto& [name, body] : file.bodies()) {
      ASSERT_EQ(packets.at(name), old_bodies[name] == body ? old_packets[name] : 0) << name;
    }
    Daemon fresh(file.text());
    add_run_time_rule(fresh);
    ASSERT_EQ(listing(daemon), listing(fresh));
    for (uint16_t port = 0; port < 20; ++port) ASSERT_EQ(daemon.send_udp(port), fresh.send_udp(port)) << port;
  }
  EXPECT_GT(file.bodies().size(), 20U);
}

}  // namespace
}  // namespace weir::test
