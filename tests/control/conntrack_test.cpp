// weirctl on tracked connections, and what reloads do to them.
#include "tests/control/daemon.h"
#include "tests/support/frames.h"

namespace weir::test {
namespace {

std::string nat_rules(const std::string& size, const std::string& address = "192.0.2.254") {
  return with_ports(
      "conntrack: {size: " + size + ", budget: 2}\ndefault: drop\nstages: [{name: s, rules: [\n" +
      "{name: known, match: {ct_state: established}, verdict: tx},\n" +
      "{name: out, match: {src_ip: 10.0.0.0/8}, actions: [{snat: " + address + "}], verdict: tx}]}]");
}

class Conntrack : public testing::Test {
 protected:
  // Ports 1 to 3 have had an answer, and 4 has not.
  void SetUp() override {
    for (uint16_t port = 1; port <= 4; ++port) {
      daemon.send(ethernet(ipv4(udp(port, 53), {.src = "10.0.0." + std::to_string(port)})));
      EXPECT_TRUE(port == 4 || answers(port));
    }
  }
  bool answers(uint16_t port) {
    return daemon.send(ethernet(ipv4(udp(53, port), {.src = "198.51.100.1", .dst = "192.0.2.254"}))) ==
           Verdict::Tx;
  }

  Daemon daemon{nat_rules("64")};
};

TEST_F(Conntrack, ListsAndFlushesByFilter) {
  const std::pair<std::vector<std::string>, const char*> filters[] = {
      {{"--nat"}, "4"},
      {{"--proto", "tcp"}, "0"},
      {{"--src", "10.0.0.2/31"}, "2"},
      {{"--dst", "10.0.0.2"}, "0"},
      {{"--address", "192.0.2.254"}, "4"},
      {{"--address", "::/0"}, "0"},
      {{"--port", "2-4", "--state", "established"}, "2"}};
  for (const auto& [filter, count] : filters) {
    std::vector<std::string> words = {"conntrack", "list", "--json"};
    words.insert(words.end(), filter.begin(), filter.end());
    EXPECT_THAT(daemon.weirctl(words).out, HasSubstr(std::string("{\"matched\":") + count + ','))
        << filter[0];
  }
  const Outcome one = daemon.weirctl({"conntrack", "list", "--rows", "1"});
  EXPECT_THAT(one.out,
              testing::ContainsRegex("udp +established +10.0.0.1:1 > 198.51.100.1:53 +192.0.2.254:1 > "));
  EXPECT_THAT(one.err, HasSubstr("1 of 4 connections"));
  for (const char* bad : {"--src=10.0.0", "--state=open", "--port=70000", "--rows=1"})
    EXPECT_EQ(daemon.weirctl({"conntrack", "flush", bad}).status, 2) << bad;
  EXPECT_EQ(daemon.weirctl({"conntrack", "flush", "--src", ""}).status, 2);
  EXPECT_EQ(daemon.weirctl({"conntrack", "flush", "--src", "10.0.0.2"}).out, "flushed 1 connection\n");
  EXPECT_THAT(daemon.changes(), ElementsAre(HasSubstr("conntrack flush --src 10.0.0.2 (")));
  EXPECT_FALSE(answers(2));
  EXPECT_TRUE(answers(3));
  EXPECT_THAT(daemon.weirctl({"stats"}).out, HasSubstr("connections: 3 of 64, and 1 of them new"));
}

TEST_F(Conntrack, ExplainShowsTheStateAndLeavesNoTrace) {
  const auto explain = [&](const Layer& packet) {
    return daemon.ask("explain", {{"frame", ethernet(packet)}});
  };
  EXPECT_THAT(explain(ipv4(udp(53, 4), {.src = "198.51.100.1", .dst = "192.0.2.254"})),
              HasSubstr("connection: established, reply, translated to 198.51.100.1:53 > 10.0.0.4:4\n"));
  EXPECT_THAT(explain(ipv4(udp(9, 53), {.src = "10.0.0.9"})),
              HasSubstr("connection: new, translated to 192.0.2.254:9"));
  EXPECT_THAT(daemon.ask("stats", {{"format", "json"}}),
              HasSubstr(R"("conntrack":{"connections":4,"size":64,"new":1,"budget":2,"created":4,)"));
}

TEST_F(Conntrack, ConnectionsOutlastReloadsButNotTheLastRuleThatNeedsThem) {
  for (const char* size : {"64", "1000", "3"}) {
    daemon.apply(nat_rules(size, "192.0.2.9"));
    EXPECT_TRUE(answers(1) && answers(2) && answers(3)) << size;
  }
  EXPECT_THAT(failure_of([&] { daemon.apply(nat_rules("2")); }), HasSubstr("3 connections are established"));
  EXPECT_THAT(daemon.ask("rules"), HasSubstr("conntrack: {size: 3, budget: 2}"));
  EXPECT_EQ(daemon.weirctl({"del", "s", "out"}).status, 0);
  EXPECT_TRUE(answers(1));
  EXPECT_EQ(daemon.weirctl({"del", "s", "known"}).status, 0);
  EXPECT_THAT(daemon.weirctl({"conntrack", "list"}).err, HasSubstr("no connection is tracked"));
}

TEST_F(Conntrack, ATableThatHasGrownDoesNotKeepUnconfirmedRulesInForce) {
  daemon.apply(nat_rules("3"));
  daemon.apply(nat_rules("64", "192.0.2.9"), {{"confirm_within_ms", "600000"}});
  daemon.send(ethernet(ipv4(udp(5, 53), {.src = "10.0.0.5"})));
  ASSERT_EQ(daemon.send(ethernet(ipv4(udp(53, 5), {.src = "198.51.100.1", .dst = "192.0.2.9"}))),
            Verdict::Tx);
  daemon.stop();
  EXPECT_THAT(daemon.log().back(), HasSubstr("could not yet roll back"));
  daemon.send(ethernet(ipv4(udp(6, 53), {.src = "10.0.0.6"})));
  EXPECT_TRUE(answers(6));
}

}  // namespace
}  // namespace weir::test
