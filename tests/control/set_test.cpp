// Address sets in a running daemon.
#include <fmt/core.h>

#include <random>

#include "tests/control/daemon.h"
#include "tests/support/frames.h"
#include "weir/base/text.h"
#include "weir/modules/sets/set_store.h"

namespace weir::test {
namespace {

std::string rules_with_sets(std::string_view declared, std::string_view more = "") {
  return with_ports(fmt::format(R"(sets: {}
{}
stages:
  - name: edge
    type: flower
    rules:
      - {{name: listed, match: {{src_ip: {{set: bad}}}}, verdict: drop}}
)",
                                declared, more));
}

class Sets : public testing::Test {
 protected:
  bool drops(const std::string& source, std::vector<uint16_t> vlans = {}) {
    const Layer inner = udp(1, 2);
    return daemon_.send(ethernet(source.find(':') == std::string::npos ? ipv4(inner, {.src = source})
                                                                       : ipv6(inner, {.src = source}),
                                 {.vlans = std::move(vlans)})) == Verdict::Drop;
  }
  Outcome set(std::vector<std::string> words, std::string_view input = {}) {
    words.insert(words.begin(), "set");
    return daemon_.weirctl(std::move(words), input);
  }
  void expect_refusal(std::vector<std::string> words, const std::string& cause, std::string_view input = {}) {
    const Outcome outcome = set(std::move(words), input);
    EXPECT_EQ(outcome.status, 2) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }

  ScratchDirectory feeds_;
  std::string feed_ = feeds_.write("feed.txt", "# a feed\n192.0.2.0/24\n198.51.100.7\n2001:db8:bad::/48\n");
  std::string rules_ = rules_with_sets("{bad: {file: " + feed_ + "}, spare: {}}",
                                       "host: [{ip_proto: tcp, src_ip: 203.0.113.10}]");
  Daemon daemon_{rules_};
};

TEST_F(Sets, RulesMatchBothFamiliesBehindTags) {
  EXPECT_TRUE(drops("192.0.2.1"));
  EXPECT_TRUE(drops("192.0.2.1", {100}));
  EXPECT_TRUE(drops("2001:db8:bad::1", {200, 100}));
  EXPECT_FALSE(drops("198.51.100.8"));
  EXPECT_FALSE(drops("c000:201::"));
  EXPECT_EQ(daemon_.send(ethernet(arp(1, "192.0.2.1"))), Verdict::Pass);
  EXPECT_EQ(daemon_.rule_packets().at("edge/listed"), 3U);

  daemon_.put("edge", "{name: to, match: {dst_ip: [{set: spare}, 10.9.9.9], ip_proto: udp}, verdict: drop}");
  EXPECT_FALSE(drops("10.0.0.1"));
  ASSERT_EQ(set({"add", "spare", "198.51.100.1"}).status, 0);
  EXPECT_TRUE(drops("10.0.0.1"));
  EXPECT_THAT(daemon_.weirctl({"add", "edge", "{match: {src_ip: {set: bda}}, verdict: drop}"}).err,
              HasSubstr("did you mean 'bad'"));
}

TEST_F(Sets, ALoadReportsItsLinesAndTheOverlapWithHost) {
  const Outcome loaded = set({"load", "bad", "-"}, "203.0.113.0/24\n10.0.0.1\n10.0.0.1\n10.0.0.256\n");
  EXPECT_EQ(loaded.out, "bad: 2 accepted, 1 duplicate, 1 rejected; it had 3\n");
  EXPECT_THAT(loaded.err, HasSubstr("<stdin>:4: rejected"));
  EXPECT_THAT(loaded.err,
              HasSubstr("203.0.113.0/24 (<stdin>:1), which overlaps src_ip 203.0.113.10 in `host`"));
  EXPECT_TRUE(drops("203.0.113.11"));
  EXPECT_FALSE(drops("192.0.2.1"));

  EXPECT_THAT(set({"load", "bad", "--dry-run", "--json"}).out, HasSubstr(R"("accepted":3)"));
  EXPECT_FALSE(drops("192.0.2.1"));
  EXPECT_EQ(set({"load", "bad"}).status, 0);
  EXPECT_TRUE(drops("192.0.2.1"));
  EXPECT_THAT(set({"add", "bad", "203.0.113.8/29"}).err, HasSubstr("in `host`"));
}

TEST_F(Sets, ABadListLeavesTheOldOneInForce) {
  const std::pair<std::string, std::string> cases[] = {{"", "empty"},
                                                       {"<html>503 for 10.0.0.1</html>\n", "error page"},
                                                       {"10.0.0.1\n10.0.0.2\n10.0.", "cut off"},
                                                       {"10.0.0.1\n", "shrink by more than half"},
                                                       {"10.0.0.1\n0.0.0.0/0\n", "/0"}};
  for (const auto& [text, cause] : cases) {
    expect_refusal({"load", "bad", "-"}, cause, text);
    feeds_.write("feed.txt", text);
    expect_refusal({"load", "bad"}, cause);
    EXPECT_THAT(failure_of([&] { daemon_.apply(rules_); }), HasSubstr(cause));
    EXPECT_TRUE(drops("192.0.2.1"));
    EXPECT_FALSE(drops("10.0.0.1"));
  }
  feeds_.write("feed.txt", "10.0.0.1\n");
  EXPECT_EQ(set({"load", "bad", feed_, "--force"}).status, 0);
  daemon_.apply(rules_);
  EXPECT_TRUE(drops("10.0.0.1"));
  EXPECT_FALSE(drops("192.0.2.1"));
}

TEST_F(Sets, TheOptionsOfAListComeFromTheFileOrTheCommand) {
  const std::string blocks =
      feeds_.write("blocks", "t|XA|ipv4|10.1.0.0|512|0|assigned\nt|XB|ipv4|10.2.0.0|512|0|assigned\n");
  const std::string denied = feeds_.write("denied", "deny 10.3.0.1;\n");
  const std::string declared[] = {
      "bad: {file: \"" + blocks + "\", format: rir, where: {country: [XA]}, force: true}",
      "spare: {file: \"" + denied + R"(", pattern: "deny (\\S+);"})"};
  daemon_.apply(rules_with_sets("{" + declared[0] + ", " + declared[1] + "}"));
  EXPECT_THAT(daemon_.ask("rules"), testing::AllOf(HasSubstr(declared[0]), HasSubstr(declared[1])));
  EXPECT_TRUE(drops("10.1.1.255"));
  EXPECT_FALSE(drops("10.2.0.0"));
  EXPECT_EQ(set({"list", "spare"}).out, "10.3.0.1\n");

  ASSERT_EQ(
      set({"load", "spare", blocks, "--format", "rir", "--where", "country=XB,XC,status=assigned"}).status,
      0);
  EXPECT_EQ(set({"list", "spare"}).out, "10.2.0.0/23\n");
  ASSERT_EQ(set({"load", "bad", denied, "--pattern", "([0-9.]{7,15})"}).status, 0);
  EXPECT_TRUE(drops("10.3.0.1"));
  expect_refusal({"load", "spare", "--format", "cvs"}, "did you mean 'csv'");
  expect_refusal({"load", "spare", "--where", "XA"}, "COLUMN=VALUE");
  expect_refusal({"load", "spare", "-", "--force"}, "`column` or `pattern`", "block 10.0.0.1\n");
}

TEST_F(Sets, AFilesNameStaysOnItsLine) {
  const std::string file = feeds_.write("a\nb\x1b[2J", "203.0.113.10\n10.0.0.1\n10.0.0.256\n");
  std::vector<Outcome> outcomes = {set({"load", "bad", file}), set({"list"}), set({"find", "10.0.0.1"}),
                                   set({"load", "bad", file + "x"})};
  outcomes.push_back(daemon_.weirctl({"apply", "-"},
                                     rules_with_sets("{bad: {file: " + yaml_quoted(file) + "}, spare: {}}")));
  outcomes.push_back(daemon_.weirctl({"rules"}));
  outcomes.push_back(set({"load", "bad", feeds_.write("a\nb\x1b[2J", "")}));
  for (const Outcome& outcome : outcomes) {
    EXPECT_THAT(outcome.out + outcome.err, HasSubstr("a\\u000ab\\u001b[2J"));
    EXPECT_THAT(outcome.out + outcome.err, testing::Not(HasSubstr("\x1b")));
  }
}

TEST_F(Sets, BadUseChangesNothing) {
  expect_refusal({"add", "bda", "10.0.0.1"}, "did you mean 'bad'");
  expect_refusal({"add", "bad", "10.0.0.1", "10.0.0.300"}, "10.0.0.300");
  expect_refusal({"add", "bad", "0.0.0.0/1", "128.0.0.0/1"}, "every IPv4 address");
  expect_refusal({"add", "bad", "10.0.0.1", "--dry-run"}, "takes no --dry-run");
  expect_refusal({"del", "bad", "192.0.2.1", "10.0.0.1"}, "does not hold 10.0.0.1");
  expect_refusal({"reset", "bad", "-"}, "no address");
  expect_refusal({"load", "spare"}, "has no `file`");
  expect_refusal({"laod", "bad"}, "did you mean 'load'");
  EXPECT_TRUE(drops("192.0.2.1"));
  EXPECT_FALSE(drops("10.0.0.1"));
  EXPECT_EQ(set({"del", "bad", "10.0.0.1", "--if-exists"}).status, 0);
}

TEST_F(Sets, AReloadComparesWithTheListInForce) {
  ASSERT_EQ(set({"load", "bad", "-"}, "10.0.0.1\n10.0.0.3\n10.0.0.5\n10.0.0.7\n10.0.0.9\n").status, 0);
  feeds_.write("feed.txt", "192.0.2.0/24\n198.51.100.7\n");
  EXPECT_THAT(failure_of([&] { daemon_.apply(rules_); }), HasSubstr("from 5 entries to 2"));
  EXPECT_TRUE(drops("10.0.0.1"));
}

TEST_F(Sets, HalvesDoNotAddUpToEverythingUnlessForced) {
  ASSERT_EQ(set({"add", "spare", "0.0.0.0/1", "::/1"}).status, 0);
  expect_refusal({"add", "spare", "128.0.0.0/1"}, "every IPv4 address");
  expect_refusal({"add", "spare", "8000::/1"}, "every IPv6 address");
  expect_refusal({"load", "spare", "-"}, "every IPv4 address", "128.0.0.0/1\n");
  EXPECT_EQ(set({"add", "spare", "128.0.0.1-255.255.255.255"}).status, 0);
  EXPECT_EQ(set({"add", "spare", "128.0.0.0", "--force"}).status, 0);
  EXPECT_EQ(set({"add", "spare", "10.0.0.1"}).status, 0);
}

TEST_F(Sets, AddTakesASavedFileAndResetSaysWhenItForgetsNothing) {
  expect_refusal({"add", "spare", "-"}, "<stdin>:3: '10.0.0.300'", "# mine\n10.0.0.1\n10.0.0.300\n");
  EXPECT_EQ(set({"add", "spare", "-"}, "\xef\xbb\xbf# mine, too\r\n10.0.0.1 # a, b\r\n10.0.0.3,10.0.0.5").err,
            "");
  EXPECT_THAT(set({"list", "spare"}).out, testing::EndsWith("\n10.0.0.1\n10.0.0.3\n10.0.0.5\n"));
  EXPECT_EQ(set({"reset", "spare", "10.0.0.1"}).err, "");
  const Outcome again = set({"reset", "spare", "10.0.0.1"});
  EXPECT_EQ(again.status, 0);
  EXPECT_THAT(again.err, HasSubstr("nothing was forgotten"));
}

TEST_F(Sets, FindNamesTheFileAndLine) {
  EXPECT_EQ(set({"find", "192.0.2.9"}).out, "bad holds 192.0.2.9\n  " + feed_ + ":2: 192.0.2.0/24\n");
  EXPECT_EQ(set({"find", "10.0.0.1"}).out, "no set holds 10.0.0.1\n");
  set({"del", "bad", "192.0.2.9"});
  EXPECT_THAT(set({"find", "192.0.2.9"}).out, HasSubstr("192.0.2.9 removed at run time"));
  EXPECT_THAT(set({"find", "192.0.2.8/30", "--json"}).out, HasSubstr(R"("holds":"part")"));
  EXPECT_THAT(set({"list", "--json"}).out, HasSubstr(R"("entries":3,"rejected":0,"changes":1)"));

  ASSERT_EQ(set({"load", "spare", "-"}, set({"list", "bad"}).out).status, 0);
  EXPECT_EQ(set({"list", "spare"}).out,
            "192.0.2.0-192.0.2.8\n192.0.2.10-192.0.2.255\n198.51.100.7\n2001:db8:bad::/48\n");
}

TEST_F(Sets, ChangesExpire) {
  set({"add", "bad", "10.0.0.1", "10.0.0.3", "--ttl", "4s"});
  EXPECT_TRUE(drops("10.0.0.1"));
  set({"add", "bad", "10.0.0.3", "--ttl", "1h"});
  set({"del", "bad", "192.0.2.1", "--ttl", "4s"});
  EXPECT_FALSE(drops("192.0.2.1"));
  EXPECT_TRUE(eventually([&] { return !drops("10.0.0.1") && drops("192.0.2.1"); }));
  EXPECT_TRUE(drops("10.0.0.3"));
}

TEST_F(Sets, TheLaterEndWinsUnlessItIsReplaced) {
  set({"add", "bad", "10.0.0.1", "10.0.0.3", "10.0.1.0/24", "--ttl", "1h"});
  set({"add", "bad", "10.0.0.5", "10.0.0.7", "10.0.2.0/24"});
  set({"add", "bad", "10.0.0.1", "10.0.0.5", "10.0.1.1", "10.0.2.1", "10.0.0.0/28", "--ttl", "1ms"});
  set({"add", "bad", "10.0.0.3", "10.0.0.7", "10.0.1.3", "10.0.2.3", "--ttl", "2ms", "--replace"});
  for (const char* source : {"10.0.0.3", "10.0.0.7", "10.0.1.3", "10.0.2.3", "10.0.0.9"})
    EXPECT_TRUE(eventually([&] { return !drops(source); })) << source;
  for (const char* source : {"10.0.0.1", "10.0.0.5", "10.0.1.1", "10.0.2.1", "10.0.1.2", "10.0.2.4"})
    EXPECT_TRUE(drops(source)) << source;
  set({"add", "bad", "10.0.0.1", "--ttl", "1m"});
  EXPECT_THAT(set({"find", "10.0.0.1"}).out, Not(HasSubstr("another 1m")));
  EXPECT_THAT(daemon_.weirctl({"set", "add", "bad", "10.0.0.1", "--replace"}).err, HasSubstr("needs --ttl"));
}

TEST_F(Sets, ChangesSurviveLoadsAndReloads) {
  set({"add", "bad", "-"}, "10.0.0.1\r\n10.0.0.3\r\n");
  set({"del", "bad", "192.0.2.1"});
  set({"load", "spare", "-"}, "10.0.0.5\n");
  EXPECT_THAT(daemon_.apply(rules_), Not(HasSubstr("sets")));
  EXPECT_THAT(daemon_.apply(daemon_.ask("rules")), Not(HasSubstr("sets")));

  feeds_.write("feed.txt", "192.0.2.0/25\n10.0.0.7\n");
  EXPECT_THAT(daemon_.apply(rules_), HasSubstr("settings changed: sets"));
  EXPECT_EQ(set({"list", "spare"}).out, "10.0.0.5\n");
  for (const char* source : {"10.0.0.1", "10.0.0.3", "10.0.0.7", "192.0.2.2"})
    EXPECT_TRUE(drops(source)) << source;
  for (const char* source : {"192.0.2.1", "192.0.2.200"}) EXPECT_FALSE(drops(source)) << source;
  set({"reset", "bad"});
  EXPECT_TRUE(drops("192.0.2.1"));
  EXPECT_FALSE(drops("10.0.0.1"));
}

TEST_F(Sets, ARollBackRestoresThem) {
  set({"add", "spare", "10.0.0.5"});
  const std::string other = rules_with_sets("{bad: {addresses: [10.0.0.1]}}");
  EXPECT_THAT(failure_of([&] { daemon_.apply(other); }), HasSubstr("takes away the set 'spare'"));
  daemon_.apply(other, {{"drop_orphans", "1"}, {"confirm_within_ms", "60000"}});
  EXPECT_TRUE(drops("10.0.0.1"));
  set({"add", "bad", "10.0.0.3"});
  feeds_.write("feed.txt", "");
  daemon_.ask("rollback");
  EXPECT_FALSE(drops("10.0.0.1"));
  EXPECT_TRUE(drops("192.0.2.1"));
  EXPECT_TRUE(drops("10.0.0.3"));
  EXPECT_THAT(set({"find", "10.0.0.5"}).out, HasSubstr("spare holds"));
}

// One address of the model: every add and del that it has had, in order.
struct AddressHistory {
  std::vector<std::pair<bool, Deadline>> changes;

  bool holds(Deadline now, bool listed) const {
    for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
      if (change->second == Deadline() || change->second > now) return change->first;
    }
    return listed;
  }
};

TEST(SetStore, TheLatestLiveChangeToAnAddressWins) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const Config config =
        parse_config(rules_with_sets("{bad: {addresses: [0.0.0.10-0.0.0.30]}}"), "rules.yaml");
    Policy policy({.ports = config.port_names()});
    control::SetStore store(policy);
    control::SetPlan plan = store.plan(config, false);
    ASSERT_TRUE(policy.commit({.sets = &plan.catalog}).empty());
    store.adopt(plan);

    std::array<AddressHistory, 64> model;
    std::array<uint32_t, 64> addresses{};
    for (uint32_t address = 0; address < 64; ++address) addresses[address] = address;
    for (Deadline now = Deadline() + 1s; now < Deadline() + 200s; now += 1s) {
      const uint32_t first = random() % 64;
      const sets::AnyRange range{first, std::min<uint32_t>(first + random() % (1U << random() % 6), 63)};
      const bool in = random() % 2 == 0;
      const Deadline expires = random() % 3 == 0 ? Deadline() : now + std::chrono::seconds(1 + random() % 60);
      if (expires != Deadline() && seed % 2 == 0) continue;
      // The model does not know which changes a lasting one has made the store forget.
      if (expires == Deadline() && seed % 4 == 3) continue;
      const bool replace = seed % 4 == 3 && random() % 3 == 0;
      in ? store.add("bad", sets::Addresses::of({&range, 1}), expires, replace)
         : store.remove("bad", sets::Addresses::of({&range, 1}), expires, replace);
      for (auto address = first; address <= range.last; ++address) {
        auto& changes = model[address].changes;
        if (replace) std::erase_if(changes, [&](const auto& change) { return change.first == in; });
        changes.emplace_back(in, expires);
      }
      store.expire(now);

      PacketMask expected = 0;
      for (const uint32_t address : addresses)
        expected |= PacketMask{model[address].holds(now, address >= 10 && address <= 30)} << address;
      ASSERT_EQ(policy.sets().at("bad")->members(addresses.data(), 64), expected) << "seed " << seed;
      const control::LiveSet& live = store.find("bad");
      ASSERT_EQ(live.edits->over(live.list().set)->members(addresses.data(), 64), expected)
          << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace weir::test
