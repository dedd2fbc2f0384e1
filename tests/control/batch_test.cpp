// Transactions through the client library and the socket, and rules that expire.
#include <future>

#include "tests/control/daemon.h"
#include "weir/config/install.h"
#include "weir/control/expiry.h"

namespace weir::test {
namespace {

std::vector<size_t> error_indexes(const client::Result& result) {
  std::vector<size_t> indexes;
  for (const client::ChangeError& error : result.errors) indexes.push_back(error.index);
  return indexes;
}

TEST(Commit, IsObeyedByTheNextPacket) {
  Daemon daemon;
  client::Client client = daemon.connect();
  client::Batch add;
  client::Batch remove;
  add_drop(add, "flood", 9);
  remove.remove("edge", "flood");
  uint64_t version = 0;
  for (int round = 0; round < 200; ++round) {
    const client::Result result = client.commit(round % 2 == 0 ? add : remove);
    ASSERT_EQ(daemon.send_udp(9), round % 2 == 0 ? Verdict::Drop : Verdict::Pass);
    ASSERT_GT(result.version, std::exchange(version, result.version));
  }
}

TEST(Commit, ListsEveryBadChangeAndMakesNone) {
  Daemon daemon;
  const std::string before = daemon.ask("rules");
  using Kind = client::Verdict;
  client::Batch batch;
  add_drop(batch, "good", 1);
  batch.add("edge", client::TextRule{"{name: t,\n  match: {dst_prot: 1}, verdict: drop}"});
  add_drop(batch, "dns", 2);
  batch.remove("edge", "web");
  batch.add("edge", {.name = "a", .actions = "[swap_mak]"});
  batch.add("edge", {.name = "b", .verdict = Kind::Forward});
  batch.remove("edge", "absent");
  batch.remove_if_exists("edge", "absent");
  batch.replace("inner", client::Rule{.name = "absent"});
  batch.add("egde", client::Rule{.name = "c"});
  batch.add("egde", client::TextRule{"{verdict: drop}"});
  batch.add("edge", {.name = "d", .verdict = Kind::Forward, .target = "dmz"});
  batch.add("edge", {.name = "e", .verdict = Kind::Goto, .target = "nowhere"});
  batch.add("edge", {.name = "f", .target = "lan"});
  batch.add("edge", {.name = "g", .priority = kMaxPriority + 1});
  batch.add("edge", client::Rule{.name = ""});
  batch.add("edge", client::Rule{.name = "two\nlines"});
  batch.add("edge", {.name = "h", .match = "\x0f"});
  batch.add("edge", {.name = "i", .match = client::Match().in_port("dmz").bytes()});
  batch.add("edge", {.name = "j",
                     .match = client::Match().equals(Field::IpProto, 1).equals(Field::DstPort, 1).bytes()});
  add_drop(batch, "also good", 3);

  client::Client client = daemon.connect();
  const client::Result result = client.commit(batch);
  ASSERT_THAT(error_indexes(result),
              ElementsAre(1, 2, 4, 5, 6, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19));
  EXPECT_THAT(result.errors[0].message, HasSubstr("did you mean 'dst_port'"));
  EXPECT_EQ(result.errors[0].position.line, 2U);
  EXPECT_EQ(result.errors[0].position.column, 11U);
  EXPECT_THAT(result.errors[2].message, HasSubstr("did you mean 'swap_mac'"));
  EXPECT_THAT(result.errors[7].message, HasSubstr("did you mean 'edge'"));
  EXPECT_EQ(client.command("rules").output, before);
}

TEST(Commit, CheckChangesNothing) {
  Daemon daemon;
  client::Batch batch;
  add_drop(batch, "flood", 9);
  client::Client client = daemon.connect();
  EXPECT_TRUE(client.check(batch).ok());
  EXPECT_EQ(daemon.send_udp(9), Verdict::Pass);
  batch.remove("edge", "absent");
  EXPECT_THAT(error_indexes(client.check(batch)), ElementsAre(1));
}

TEST(Commit, CarriesSettingsAndIndexesAcrossFramesAndParts) {
  Daemon daemon;
  client::Client client = daemon.connect();
  for (const bool with_mistake : {true, false}) {
    client::Batch batch;
    for (uint16_t i = 0; i < 20000; ++i) {
      const bool forward = i % 3 == 0;
      batch.add(i % 1000 < 500 ? "edge" : "inner",
                {.name = with_mistake && i == 19400 ? "dns" : "r" + std::to_string(i),
                 .match = client::Match().equals(Field::DstPort, 1000 + i).bytes(),
                 .verdict = forward ? client::Verdict::Forward : client::Verdict::Tx,
                 .target = forward ? "lan" : ""});
      if (i != 9000) continue;
      client.send_part(batch);
      batch.clear();
      EXPECT_THROW(client.command("status"), InputError);
      EXPECT_EQ(daemon.send_udp(1000), Verdict::Pass);
    }
    EXPECT_EQ(error_indexes(client.commit(batch)),
              with_mistake ? std::vector<size_t>{19400} : std::vector<size_t>{});
  }
  for (uint16_t i = 0; i < 20000; i += 7) {
    ASSERT_EQ(daemon.send_udp(1000 + i), i % 3 == 0 ? Verdict::Forward : Verdict::Tx) << i;
  }
}

TEST(Commit, ServesSeveralClientsAtOnce) {
  Daemon daemon;
  std::vector<std::future<int>> clients;
  clients.reserve(8);
  for (int id = 0; id < 8; ++id) {
    clients.push_back(std::async(std::launch::async, [&, id] {
      client::Client client = daemon.connect();
      int won = 0;
      for (int round = 0; round < 50; ++round) {
        client::Batch batch;
        add_drop(batch, "own " + std::to_string(id * 100 + round), 1);
        add_drop(batch, "contested " + std::to_string(round), 1);
        won += client.commit(batch).ok();
      }
      return won;
    }));
  }
  int won = 0;
  for (std::future<int>& client : clients) won += client.get();
  EXPECT_EQ(won, 50);
  EXPECT_EQ(daemon.rule_names().size(), 2U + 2 * 50);
}

TEST(Ttl, DeletesOnlyRulesThatStillHaveIt) {
  Daemon daemon;
  client::Batch batch;
  add_drop(batch, "renewed", 1, 50ms);
  add_drop(batch, "made lasting", 2, 50ms);
  add_drop(batch, "added again", 3, 50ms);
  batch.put("edge", client::TextRule{"{name: renewed, match: {dst_port: 1}, verdict: drop}", "", 1h});
  batch.put("edge", client::TextRule{"{name: made lasting, match: {dst_port: 2}, verdict: drop}"});
  batch.remove("edge", "added again");
  add_drop(batch, "added again", 3);
  add_drop(batch, "brief", 9, 100ms);
  const auto start = std::chrono::steady_clock::now();
  ASSERT_TRUE(daemon.connect().commit(batch).ok());
  // Nothing talks to the daemon meanwhile, so it must wake by itself.
  ASSERT_TRUE(eventually([&] { return daemon.send_udp(9) == Verdict::Pass; }));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 100ms);
  EXPECT_THAT(daemon.rule_names(),
              ElementsAre("edge/renewed", "edge/made lasting", "edge/added again", "edge/dns", "edge/web"));
  EXPECT_THAT(daemon.ask("rules"), HasSubstr("# run time, expires in 59m"));
}

TEST(Ttl, OfARefusedBatchDeletesNothing) {
  Daemon daemon;
  client::Batch batch;
  add_drop(batch, "dns", 53, 1ms);
  EXPECT_FALSE(daemon.connect().commit(batch).ok());
  batch.clear();
  for (int i = 0; i < 10000; ++i) add_drop(batch, std::to_string(i), 1000 + i, 5ms + 1ms * (i / 5000));
  ASSERT_TRUE(daemon.connect().commit(batch).ok());
  EXPECT_TRUE(eventually(
      [&] { return daemon.send_udp(1000) == Verdict::Pass && daemon.send_udp(10999) == Verdict::Pass; }));
  EXPECT_TRUE(eventually([&] { return daemon.rule_names().size() == 2; }));
  EXPECT_EQ(daemon.send_udp(53), Verdict::Drop);
}

TEST(Ttl, RenewalsDoNotPileUp) {
  Policy policy({.ports = {"wan", "lan"}});
  install(policy, parse_config(usual_rules(), "rules.yaml"));
  control::Expiry expiry(policy);
  const Treatment drop{Treatment::Kind::Drop};
  std::vector<std::string> names(500);
  std::vector<Change> changes;
  for (std::string& name : names) {
    name = std::to_string(changes.size());
    changes.push_back(
        {Change::Kind::Put, "inner", {.name = name, .treatment = &drop, .origin = Origin::Runtime}});
  }
  Deadline deadline = std::chrono::steady_clock::now();
  for (int round = 0; round < 400; ++round) {
    deadline += 1h;
    for (Change& change : changes) change.rule.expires = deadline;
    expiry.watch(changes);
    ASSERT_THAT(policy.commit({.changes = changes}), IsEmpty());
    expiry.tidy();
    ASSERT_LT(expiry.reminders(), 70'000U);
  }
  while (*expiry.next() < deadline) expiry.expire(deadline - 1ms);
  EXPECT_EQ(policy.rule_count(1), names.size());
  expiry.expire(deadline);
  EXPECT_EQ(policy.rule_count(1), 0U);
  EXPECT_EQ(expiry.reminders(), 0U);
}

}  // namespace
}  // namespace weir::test
