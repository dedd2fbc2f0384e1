// --state. A crash is a copy of the journal, taken while the daemon runs.
#include <fmt/core.h>
#include <sys/resource.h>

#include <random>

#include "tests/control/daemon.h"
#include "tests/control/failing_new.h"
#include "tests/support/paths.h"
#include "weir/client/wire.h"
#include "weir/config/rule_end.h"
#include "weir/config/yaml.h"
#include "weir/control/state/saved.h"

namespace weir::test {
namespace {

using testing::Contains;

const std::string kSavedRules = with_ports(R"(sets: {bad: {}, feed: {}}
stages:
  - name: edge
    type: flower
    rules:
      - {name: dns, match: {ip_proto: udp, dst_port: 53}, verdict: drop}
      - {name: web, match: {dst_port: 80}, verdict: {forward: lan}}
      - {name: ntp, match: {dst_port: 123}, verdict: drop}
  - {name: inner, type: flower}
  - {name: raw, type: u32}
  - {name: sig, type: bpf}
)");

// The rules in their order and the sets, with whether each part expires but not when.
std::vector<std::string> all_in_force(const Daemon& daemon) {
  const auto lasts = [](const Node& item) {
    const Node& ttl = *item.find("ttl_ms");
    return ttl.kind() == Node::Kind::Empty || ttl.text() == "null" ? "" : " timed";
  };
  std::vector<std::string> lines;
  const YamlDocument rules(daemon.ask("rules", {{"format", "json"}}));
  for (const Node& rule : rules.root().find("rules")->items()) {
    lines.push_back(fmt::format("{} {} {}{}", rule.find("stage")->text(), rule.find("origin")->text(),
                                rule.find("rule")->text(), lasts(rule)));
  }
  for (const char* name : {"bad", "feed"}) {
    const YamlDocument set(daemon.ask("sets", {{"format", "json"}, {"name", name}}));
    for (const Node& edit : set.root().find("changes")->items())
      lines.push_back(
          fmt::format("{} {} {}{}", name, edit.find("op")->text(), edit.find("entry")->text(), lasts(edit)));
    for (const Node& range : set.root().find("addresses")->items())
      lines.push_back(fmt::format("{} holds {}", name, range.text()));
  }
  return lines;
}

class SavedState : public testing::Test {
 protected:
  SavedState() { start(kSavedRules); }

  void start(const std::string& rules, std::optional<Bytes> journal = {}) {
    daemon_.reset();
    if (journal) files_.write("journal", *journal);
    daemon_.emplace(rules,
                    DaemonOptions{.limits = {.journal_slack_bytes = slack_}, .state = files_.path("")});
  }
  Bytes synced_journal() {
    daemon_->connect().wait_until_saved();
    return read_file(files_.path("journal"));
  }
  void crash(const std::string& rules = kSavedRules) { start(rules, synced_journal()); }
  void ctl(const std::vector<std::string>& words, std::string_view input = {}) {
    const Outcome outcome = daemon_->weirctl(words, input);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
  void edit(std::string_view op, std::string_view addresses, std::string_view ttl_ms = "0") {
    client::Client::Arguments arguments = {{"op", op}, {"name", "bad"}, {"addresses", addresses}};
    if (op != "reset") arguments.emplace_back("ttl_ms", ttl_ms);
    if (op == "del") arguments.emplace_back("if_exists", "1");
    daemon_->ask("set", arguments);
  }
  void change_everything() {
    client::Batch batch = mixed_batch();
    batch.add("edge", client::TextRule{.text = "{match: {src_ip: {set: bad}}, verdict: drop}"});
    batch.add("raw",
              client::TextRule{
                  .text = "{name: ttl, priority: 1000, match: {at: 8, size: 1, value: 1}, verdict: drop}"});
    batch.add("sig", client::TextRule{.text = "{name: 'é \"x\"', filter: udp port 7, verdict: drop}",
                                      .ttl = 3650 * 24h});
    ASSERT_TRUE(daemon_->connect().commit(batch).ok());
    edit("add", "203.0.113.0/24\n2001:db8::/32");
    edit("del", "203.0.113.7", "315360000000");
    ctl({"set", "load", "feed", "-"}, "198.51.100.1\n198.51.100.128/25\n2001:db8:f::1\n");
  }

  ScratchDirectory files_;
  size_t slack_ = ServerLimits().journal_slack_bytes;
  std::optional<Daemon> daemon_;
};

TEST_F(SavedState, NegationsAndEveryVerdictNumberComeBack) {
  const std::string rules[] = {
      "{name: a, priority: 100, match: {src_ip: {not: {set: bad}}, dst_port: {not: [53, 80]}}, verdict: "
      "reject}",
      "{name: b, priority: 100, match: {dst_port: 80}, actions: [{sample: 9}], verdict: reject}",
      "{name: c, priority: 100, match: {dst_port: 81}, verdict: {forward: {one_of: [wan, lan]}}}"};
  ctl({"add", "edge", rules[0]});
  // weirctl sends these two in binary.
  ctl({"batch", "-"},
      R"({"op":"add","stage":"edge","rule":{"name":"b","match":{"dst_port":80},"actions":[{"sample":9}],"verdict":"reject"}}
{"op":"add","stage":"edge","rule":{"name":"c","match":{"dst_port":81},"verdict":{"forward":{"one_of":["wan","lan"]}}}}
)");
  for (int round = 0; round < 2; ++round) {
    crash();
    for (const std::string& rule : rules)
      EXPECT_THAT(all_in_force(*daemon_), Contains(testing::EndsWith(rule)));
    EXPECT_EQ(daemon_->send_udp(9), Verdict::Drop);
  }
}

TEST_F(SavedState, EveryKindOfChangeComesBackFromTheJournalAndThenFromItsImage) {
  synced_journal();
  change_everything();
  const std::vector<std::string> before = all_in_force(*daemon_);
  for (int round = 0; round < 2; ++round) {
    crash();
    EXPECT_EQ(all_in_force(*daemon_), before);
    EXPECT_EQ(daemon_->send_udp(9), Verdict::Drop);
    EXPECT_EQ(daemon_->send_udp(53), Verdict::Tx);
  }
  EXPECT_THAT(daemon_->log(),
              ElementsAre(HasSubstr("6 rules restored, 1 rule of the file deleted again, 3 set")));
  daemon_->put("edge", "{name: last, verdict: next}");
  start(kSavedRules);  // an orderly exit saves without being asked
  EXPECT_THAT(daemon_->rule_names(), Contains("edge/last"));
}

// The sample must never be made again: it stands for the journals that users have.
TEST_F(SavedState, TheSampleOfFormatOneOpens) {
  const Bytes sample = read_file(source_path("tests/control/journal-v1"));
  const state::WallTime written(load_unaligned<state::EntryHeader>(&sample.at(12)).time_ms);
  const state::SavedState saved = state::read_state(sample, written + 24h);
  EXPECT_EQ(saved.flaw, state::SavedState::Flaw::None);
  EXPECT_NEAR(saved.in_force.stages.at("sig").rules.at(0).time_left / 1h, 3649 * 24, 1);
  EXPECT_LT(saved.in_force.stages.at("inner").rules.at(0).time_left, 0ms);
  EXPECT_LE(state::read_state(sample, 0ms).in_force.stages.at("inner").rules.at(0).time_left, 1h);

  start(kSavedRules, sample);
  EXPECT_THAT(
      all_in_force(*daemon_),
      testing::IsSupersetOf(
          {"edge runtime {name: flood, priority: 100, match: {ip_proto: udp, dst_port: 9}, verdict: drop}",
           "edge runtime {name: web, priority: 100, match: {dst_port: 8080}, verdict: {goto: inner}}",
           "edge runtime {name: late, priority: 100, verdict: next}", "bad add 2001:db8::/32",
           "feed holds 198.51.100.128/25"}));
  EXPECT_THAT(daemon_->rule_names(),
              testing::AllOf(Contains("raw/ttl"), Not(Contains("edge/dns")), Not(Contains("edge/ntp"))));
  EXPECT_THAT(daemon_->ask("state"), HasSubstr("the rule 'stray' of the stage 'old'"));
}

TEST_F(SavedState, RandomChangesSurviveCompactionsThatTheyOverlap) {
  slack_ = 0;
  start(kSavedRules);
  std::mt19937 random(8);
  client::Match match;
  const auto churn = [&](client::Client& client, size_t changes) {
    client::Batch batch;
    while (batch.size() < changes) {
      const std::string name = random() % 500 == 0 ? "web" : fmt::format("r{}", random() % 9000);
      match.clear().equals(Field::DstPort, random() % 60000);
      if (random() % 4 == 0) {
        batch.remove_if_exists("edge", name);
      } else {
        batch.put("edge", {.name = name,
                           .match = match.bytes(),
                           .priority = random() % 2 == 0 ? 5U : 1000U,
                           .ttl = name != "web" && random() % 3 == 0 ? 1h : 0h});
      }
    }
    ASSERT_TRUE(client.commit(batch).ok());
  };
  for (int round = 0; round < 2; ++round) {
    client::Client client = daemon_->connect();
    client.wait_until_saved();
    // It stops just behind a compaction, whose mistakes later changes would paper over.
    for (int turn = 0;
         turn < 5000 && daemon_->ask("state", {{"format", "json"}}).find(R"("rewrites":4)") == Bytes::npos;
         ++turn) {
      churn(client, 1000);
      edit(random() % 2 == 0   ? "add"
           : random() % 4 == 0 ? "reset"
                               : "del",
           fmt::format("10.0.{}.0/{}", random() % 4 * 64, 18 + random() % 7),
           random() % 2 == 0 ? "0" : "3600000");
    }
    const std::vector<std::string> before = all_in_force(*daemon_);
    EXPECT_LT(synced_journal().size(), 4'000'000U);
    crash();
    EXPECT_TRUE(all_in_force(*daemon_) == before);
  }
}

TEST_F(SavedState, ARuleThatComesAgainAfterItsEndGoesLast) {
  daemon_->put("inner", "{name: a, verdict: drop}", 1ms);
  daemon_->put("inner", "{name: b, verdict: drop}");
  ASSERT_TRUE(eventually([&] { return daemon_->rule_names().size() == 4; }));
  daemon_->put("inner", "{name: a, verdict: drop}");
  daemon_->put("inner", "{name: brief, verdict: drop}", 300ms);
  crash();
  ASSERT_TRUE(eventually([&] { return daemon_->rule_names().size() == 5; }));
  EXPECT_EQ(daemon_->rule_names().back(), "inner/a");
}

TEST_F(SavedState, EveryCutAndEveryBadByteLeavesAnEarlierStateAndIsNoticed) {
  synced_journal();
  change_everything();
  const Bytes whole = synced_journal();
  size_t sound = 0;
  for (size_t at = 0; at < whole.size(); ++at) {
    const state::SavedState cut = state::read_state(ByteView(whole).substr(0, at), 0ms);
    if (cut.flaw == state::SavedState::Flaw::None) sound = at;
    EXPECT_EQ(cut.sound_bytes, sound);
    Bytes bad = whole;
    bad[at] ^= 0x21;
    EXPECT_NE(state::read_state(bad, 0ms).flaw, state::SavedState::Flaw::None);
    EXPECT_EQ(state::read_state(bad, 0ms).sound_bytes, sound);
    EXPECT_LE(state::read_state(bad, 0ms, false).sound_bytes, whole.size());
  }
  const std::tuple<Bytes, std::string, bool> cases[] = {
      {whole.substr(0, whole.size() - 1), "ends in a write that was cut off", true},
      {whole + Bytes(4096, '\0'), "is damaged at byte " + std::to_string(whole.size()), true},
      {Bytes(whole).replace(8, 1, "\3"), "is of format 3 and this weir reads format 2", false},
      {"", "is not weir's", false}};
  for (const auto& [journal, complaint, has_rules] : cases) {
    start(kSavedRules, journal);
    synced_journal();
    EXPECT_EQ(daemon_->send_udp(9) == Verdict::Drop, has_rules);
    EXPECT_THAT(daemon_->ask("status"), HasSubstr(complaint));
    const std::string line = daemon_->log().at(0);
    EXPECT_EQ(read_file(line.substr(line.rfind(' ') + 1)), journal) << line;
  }
}

TEST_F(SavedState, WhatTheFileHasNoRoomForIsKeptAsideUntilItHas) {
  change_everything();
  daemon_->put("edge", "{name: plain, verdict: next}");
  const std::string smaller = with_ports("stages: [{name: edge, type: flower}, {name: raw, type: bpf}]");
  for (int round = 0; round < 2; ++round) {
    crash(smaller);
    EXPECT_THAT(daemon_->rule_names(), ElementsAre("edge/flood", "edge/plain"));
    EXPECT_THAT(daemon_->ask("status"), HasSubstr("KEPT ASIDE:  9 saved changes"));
    EXPECT_THAT(daemon_->log(), Contains(HasSubstr("kept aside: 3 changes to the set 'bad'")));
    EXPECT_THAT(daemon_->weirctl({"state"}).out,
                HasSubstr("'web' of the stage 'edge': there is no stage 'inner'"));
  }
  const Bytes with_aside = synced_journal();
  daemon_->apply(kSavedRules, {{"drop_orphans", "1"}});
  crash();
  EXPECT_THAT(all_in_force(*daemon_),
              testing::IsSupersetOf({"bad del 203.0.113.7 timed", "feed holds 198.51.100.1"}));
  EXPECT_THAT(daemon_->rule_names(), testing::IsSupersetOf({"inner/back", "raw/ttl"}));
  EXPECT_THAT(daemon_->ask("status"), Not(HasSubstr("ASIDE")));

  start(smaller, with_aside);
  ctl({"state", "forget"});
  crash();
  EXPECT_THAT(daemon_->rule_names(), Not(Contains("raw/ttl")));
}

TEST_F(SavedState, AReloadOrAnEditedFileOverrulesChangesToItsRules) {
  change_everything();
  const Bytes changed = synced_journal();
  daemon_->apply(kSavedRules);
  const std::vector<std::string> reloaded = all_in_force(*daemon_);
  crash();
  EXPECT_EQ(all_in_force(*daemon_), reloaded);

  std::string edited = kSavedRules;
  edited.replace(edited.find("123"), 3, "124")
      .replace(edited.find("feed: {}"), 8, "feed: {addresses: 10.0.0.1}");
  start(edited, changed);
  EXPECT_EQ(daemon_->send_udp(53), Verdict::Drop);
  EXPECT_EQ(daemon_->send_udp(80), Verdict::Forward);
  EXPECT_THAT(daemon_->log(), ElementsAre(HasSubstr("3 changes overruled by the rule file")));
}

TEST_F(SavedState, AnUnconfirmedApplyLosesNothing) {
  change_everything();
  const std::vector<std::string> before = all_in_force(*daemon_);
  const auto try_empty_file = [&] {
    daemon_->apply(with_ports(""), {{"drop_orphans", "1"}, {"confirm_within_ms", "600000"}});
  };
  try_empty_file();
  ctl({"rollback"});
  crash();
  EXPECT_EQ(all_in_force(*daemon_), before);
  try_empty_file();
  crash();
  EXPECT_THAT(all_in_force(*daemon_),
              testing::IsSupersetOf({"bad add 203.0.113.0/24", "feed holds 198.51.100.1"}));
  EXPECT_THAT(daemon_->rule_names(), testing::IsSupersetOf({"edge/flood", "inner/back", "raw/ttl"}));
  try_empty_file();
  ctl({"confirm"});
  crash();
  EXPECT_THAT(daemon_->rule_names(), IsEmpty());
}

const std::string kOtherRules = with_ports(R"(host: [arp]
stages: [{name: other, type: flower, rules: [{name: a, verdict: next}, {name: b, match: {dst_port: 7}, verdict: drop}]}]
)");

TEST_F(SavedState, AnAppliedFileComesBackUntilTheStartsFileChangesOrIsReloaded) {
  daemon_->apply(kOtherRules + "#" + std::string(wire::kUsualFrameBytes, '.') + "\ndefault: drop\n");
  ctl({"del", "other", "a"});
  ctl({"add", "other", "{name: c, verdict: next}"});
  const Bytes applied = synced_journal();
  for (int round = 0; round < 2; ++round) {
    crash();
    EXPECT_THAT(daemon_->rule_names(), ElementsAre("other/c", "other/b"));
    EXPECT_EQ(daemon_->send_udp(1), Verdict::Drop);
    EXPECT_EQ(daemon_->host().matches.size(), 1U);
  }
  daemon_->apply(with_ports(""), {{"drop_orphans", "1"}, {"confirm_within_ms", "600000"}});
  crash();
  EXPECT_THAT(daemon_->rule_names(), testing::IsSupersetOf({"other/c", "other/b"}));

  ctl({"del", "other", "c"});
  daemon_->server().request_reload();
  ASSERT_TRUE(eventually([&] { return daemon_->rule_names().size() == 3; }));
  crash();
  EXPECT_THAT(daemon_->rule_names(), ElementsAre("edge/dns", "edge/web", "edge/ntp"));

  start(kSavedRules + "default: drop\n", applied);
  EXPECT_THAT(daemon_->rule_names(), ElementsAre("edge/dns", "edge/web", "edge/ntp"));
  EXPECT_THAT(daemon_->log(), Contains(HasSubstr("rules.yaml has changed since")));
}

TEST_F(SavedState, AnEditFromBeforeTheApplyDoesNotUndoIt) {
  const std::string edited = kSavedRules + "default: drop\n";
  daemon_->scratch().write("rules.yaml", edited);
  daemon_->apply(kOtherRules);
  crash(edited);
  EXPECT_THAT(daemon_->rule_names(), ElementsAre("other/a", "other/b"));
}

TEST_F(SavedState, AnAppliedFileThatNoLongerLoadsGivesWayAndSaysSo) {
  daemon_->apply(with_ports(fmt::format("sets: {{bad: {{file: {}}}}}", files_.write("list", "192.0.2.1\n"))));
  std::filesystem::remove(files_.path("list"));
  crash();
  EXPECT_EQ(daemon_->rule_names().size(), 3U);
  EXPECT_THAT(daemon_->ask("status"), HasSubstr("next.yaml no longer loads"));
}

TEST_F(SavedState, AShorterBanOverAnExemptionComesBackWithTheLongerOne) {
  edit("add", "192.0.2.1", "7200000");
  edit("del", "192.0.2.0/24", "3600000");
  edit("add", "192.0.2.1", "1800000");
  const std::vector<std::string> before = all_in_force(*daemon_);
  EXPECT_EQ(std::ranges::count(before, "bad add 192.0.2.1 timed"), 2);
  for (int round = 0; round < 2; ++round) {
    crash();
    EXPECT_EQ(all_in_force(*daemon_), before);
  }
}

TEST_F(SavedState, TimedRulesAndBansKeepTheirEndThroughAListing) {
  daemon_->put("edge", "{name: brief, match: {dst_port: 7}, verdict: drop}", 1500ms);
  daemon_->put("inner", "{name: long, verdict: next}", 1h);
  edit("add", "192.0.2.1", "3600000");
  const std::string listing = daemon_->ask("rules");
  daemon_->apply(listing);
  EXPECT_THAT(daemon_->apply(listing), Not(HasSubstr("changed  ")));
  ctl({"del", "edge", "dns"});
  ASSERT_TRUE(eventually([&] { return daemon_->send_udp(7) != Verdict::Drop; }));
  const std::vector<std::string> after = all_in_force(*daemon_);
  EXPECT_THAT(after, testing::IsSupersetOf({"inner file {name: long, priority: 100, verdict: next} timed",
                                            "bad add 192.0.2.1 timed"}));
  crash();
  EXPECT_EQ(all_in_force(*daemon_), after);

  daemon_->apply(listing);
  EXPECT_THAT(daemon_->rule_names(), Not(Contains("edge/brief")));
  EXPECT_THAT(daemon_->ask("rules"), testing::ContainsRegex("name: long.*expires in (59m|1h)"));
  ctl({"add", "inner", "{name: long, verdict: next}", "--replace", "--ttl", "2h"});
}

TEST(Until, TakesATimeWithItsZone) {
  const auto load = [](std::string_view time) {
    return parse_config(
        with_ports(fmt::format("stages: [{{name: s, rules: [{{verdict: drop, until: '{}'}}]}}]", time)), "f");
  };
  const Deadline end = std::chrono::steady_clock::now() + 48h;
  const std::string utc = print_until(end);
  EXPECT_EQ(print_until(load(utc).rules.at(0).at(0).expires), utc);
  EXPECT_NEAR((end - load(utc.substr(0, 19) + "+02:00").rules.at(0).at(0).expires) / 1s, 7200, 2);
  EXPECT_THAT(load("2001-02-03T04:05:06Z").rules.at(0), IsEmpty());
  EXPECT_THAT(load("2001-02-03T04:05:06Z").warnings, Contains(HasSubstr("has passed")));
  for (const char* bad :
       {"1h", "2031-05-17", "2031-05-17T14:30:00", "2031-02-30T14:30:00Z", "31-05-17T14:30:00Z"})
    EXPECT_THAT(failure_of([&] { load(bad); }), HasSubstr("expected a time with its zone")) << bad;
  EXPECT_THAT(failure_of([&] { load("9999-01-01T00:00:00Z"); }), HasSubstr("over 3650 days"));
}

TEST_F(SavedState, AFullDiskIsReportedLosesNothingSavedAndIsCaughtUpWith) {
  ctl({"add", "inner", "{name: saved, verdict: next}"});
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{size_t{1} << 20, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  daemon_->put("inner", "{name: huge, verdict: next} #" + std::string(tight.rlim_cur, '.'));
  client::Batch batch;
  for (int i = 0; i < 4200; ++i) add_drop(batch, fmt::format("{:0255}", i), 9);
  EXPECT_TRUE(daemon_->connect().commit(batch).ok());
  const Outcome unsaved = daemon_->weirctl({"add", "inner", "{name: unsaved, verdict: next}"});
  const Outcome unsynced = daemon_->weirctl({"del", "inner", "huge", "--no-sync"});
  const Bytes while_full = read_file(files_.path("journal"));
  const std::string status = daemon_->ask("status");
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_EQ(unsaved.status, 1);
  EXPECT_THAT(unsaved.err,
              testing::AllOf(HasSubstr("in force, but is NOT SAVED"), HasSubstr("File too large")));
  EXPECT_EQ(unsynced.status, 0);
  EXPECT_THAT(status, HasSubstr("NOT SAVED:"));
  ctl({"sync"});
  EXPECT_TRUE(eventually([&] { return daemon_->log().back() == "state: every change is saved again"; }));
  crash();
  EXPECT_EQ(daemon_->rule_names().back(), "inner/unsaved");
  start(kSavedRules, while_full);
  EXPECT_THAT(daemon_->rule_names(), ElementsAre("edge/dns", "edge/web", "edge/ntp", "inner/saved"));
}

TEST_F(SavedState, AChangeIsSavedEvenIfMemoryRunsOutJustAfterIt) {
  client::Client client = daemon_->connect();
  for (int successes = 0, failed = 1; failed != 0; ++successes) {
    client::Batch batch;
    add_drop(batch, std::to_string(successes), 9);
    if (!client.connected()) client = daemon_->connect();
    client.wait_until_saved();
    const FailingNew shortage(successes, false);
    failure_of([&] { (void)client.commit(batch); });
    failed = FailingNew::has_failed() ? 1 : 0;
  }
  const std::vector<std::string> before = all_in_force(*daemon_);
  crash();
  EXPECT_EQ(all_in_force(*daemon_), before);
}

TEST_F(SavedState, OneDirectoryServesOneDaemon) {
  EXPECT_THAT(failure_of([&] { const state::Directory second(files_.path("")); }),
              HasSubstr("another weir is using"));
  EXPECT_THAT(Daemon().weirctl({"sync"}).err, HasSubstr("runs without --state"));
}

TEST(ChangeLog, SaysWhoChangedWhatAndSumsUpAFlood) {
  Daemon daemon(kSavedRules);
  daemon.put("edge", "{name: a b, verdict: drop}", 1h);
  daemon.ask("set", {{"op", "add"}, {"name", "bad"}, {"addresses", "192.0.2.1\n192.0.2.9"}});
  const std::string who =
      fmt::format("(version {}, by uid {} pid {} '", daemon.status("policy_version"), getuid(), getpid());
  EXPECT_THAT(daemon.changes(), ElementsAre(HasSubstr("change: put edge/\"a b\" for 1h "),
                                            HasSubstr("change: set add bad 192.0.2.1, 192.0.2.9 " + who)));
  constexpr size_t kFlood = 1500;
  client::Client client = daemon.connect();
  for (size_t i = 0; i < kFlood; ++i) {
    client::Batch batch;
    add_drop(batch, std::to_string(i), 9);
    ASSERT_TRUE(client.commit(batch).ok());
  }
  daemon.apply(kSavedRules);
  daemon.stop();
  EXPECT_THAT(daemon.log(), ElementsAre(testing::AllOf(HasSubstr("applied"), HasSubstr("by uid"))));
  size_t logged = 0;
  for (const std::string& line : daemon.changes())
    logged += line.find("summed up") != Bytes::npos ? std::stoul(line.substr(8)) : 1;
  EXPECT_EQ(logged, kFlood + 2);
  EXPECT_LT(daemon.changes().size(), kFlood / 2);
}

}  // namespace
}  // namespace weir::test
