// Workers beside a busy writer. These also run under ThreadSanitizer.
#include <future>
#include <map>
#include <thread>

#include "tests/pipeline/policy_rig.h"
#include "weir/pipeline/rule_table.h"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

// Records which rule each packet of a burst matched in the first two stages.
class MatchLog : public Observer {
 public:
  using Matched = std::array<std::array<RuleId, kMaxBurst>, 2>;
  void malformed(unsigned /*packet*/, Malformed /*cause*/) noexcept override {}
  void unmatched(unsigned /*packet*/) noexcept override {}
  void looked(unsigned packet, size_t stage, RuleId rule) noexcept override {
    if (stage < 2) matched[stage][packet] = rule;
  }
  Matched matched{};
};

class Concurrency : public PolicyRig {
 protected:
  static constexpr const char* kStages[] = {"one", "two"};
  Concurrency() : PolicyRig({.ports = kModelPorts, .workers = 2, .max_retired_bytes = size_t{1} << 20}) {}

  // Changes both stages in one transaction, and returns the linear search's answers for the new version.
  MatchLog::Matched change_rules(size_t adds, size_t deletes, std::span<const ModelPacket> packets) {
    ChangeList list;
    for (size_t stage = 0; stage < 2; ++stage) {
      for (size_t i = 0; i < deletes && !rules_[stage].empty(); ++i) {
        const auto victim =
            std::next(rules_[stage].begin(), static_cast<long>(model_.below(rules_[stage].size())));
        list.del(kStages[stage], std::to_string(victim->first.second));
        rules_[stage].erase(victim);
      }
      for (size_t i = 0; i < adds; ++i) {
        const ModelPacket& around = packets[model_.below(packets.size())];
        const ModelMatch match =
            model_.chance(50) ? model_.match_around(around, 60) : model_.keyed_match(around);
        const uint32_t priority = 50 - std::min<size_t>(match.terms.size(), 8) * 4 + model_.below(8);
        list.put(Change::Kind::Add, kStages[stage], std::to_string(++serial_), match.encoded, kNext,
                 priority);
        rules_[stage][{priority, serial_}] = match;
      }
    }
    apply(list);

    MatchLog::Matched answers;
    for (size_t stage = 0; stage < 2; ++stage) {
      for (size_t i = 0; i < packets.size(); ++i) {
        const auto winner = std::find_if(rules_[stage].begin(), rules_[stage].end(),
                                         [&](const auto& rule) { return rule.second.matches(packets[i]); });
        answers[stage][i] = winner == rules_[stage].end()
                                ? kNoRule
                                : policy_.find_rule(stage, std::to_string(winner->first.second))->id;
      }
    }
    return answers;
  }

  FlowerModel model_{21};
  std::map<std::pair<uint32_t, uint32_t>, ModelMatch> rules_[2];
  uint32_t serial_ = 0;
};

TEST_F(Concurrency, EveryBurstEqualsALinearSearchOfAVersionThatWasCurrentWhileItRan) {
  std::vector<ModelPacket> packets(kMaxBurst);
  for (ModelPacket& packet : packets) packet = model_.packet();
  // These match no packet, but give the second stage a hash table beside its bit vectors.
  ChangeList astray;
  for (size_t i = 0; i < 3000; ++i) {
    astray.put(Change::Kind::Add, "two", "astray" + std::to_string(i),
               model_.keyed_match(packets[i % packets.size()], true).encoded, kNext);
  }
  apply(astray);
  ASSERT_NE(policy_.table(1).stage().bound()->tables, 0U);
  std::vector<MatchLog::Matched> answers = {change_rules(10, 0, packets)};

  struct Sighting {
    size_t acknowledged_before;
    size_t acknowledged_after;
    MatchLog::Matched matched;
  };
  std::atomic<size_t> acknowledged = 0;
  std::atomic<bool> done = false;
  const auto watch = [&](unsigned index) {
    MatchLog log;
    Worker worker(policy_, index, &log);
    const auto burst = burst_of(packets);
    std::vector<Sighting> sightings;
    uint64_t bursts = 0;
    for (; !done.load(std::memory_order_relaxed); ++bursts) {
      const size_t before = acknowledged.load();
      worker.process(*burst);
      const size_t after = acknowledged.load();
      const bool repeat = !sightings.empty() && sightings.back().acknowledged_before == before &&
                          sightings.back().matched == log.matched;
      if (!repeat) sightings.push_back({before, after, log.matched});
    }
    return std::pair(sightings, bursts);
  };
  auto watchers =
      std::array{std::async(std::launch::async, watch, 0), std::async(std::launch::async, watch, 1)};

  for (size_t round = 1; round <= 400; ++round) {
    answers.push_back(change_rules(model_.below(round % 200 < 120 ? 6 : 2), model_.below(4), packets));
    acknowledged = round;
    policy_.maintain();
  }
  done = true;

  std::set<size_t> versions_seen;
  uint64_t bursts = 0;
  for (auto& watcher : watchers) {
    const auto [sightings, own_bursts] = watcher.get();
    bursts += own_bursts;
    for (const Sighting& seen : sightings) {
      // A version is published a moment before it is acknowledged.
      const auto end =
          answers.begin() + static_cast<long>(std::min(seen.acknowledged_after + 2, answers.size()));
      const auto version =
          std::find(answers.begin() + static_cast<long>(seen.acknowledged_before), end, seen.matched);
      ASSERT_NE(version, end) << "after version " << seen.acknowledged_before;
      versions_seen.insert(version - answers.begin());
    }
  }
  EXPECT_GT(versions_seen.size(), 10U);
  EXPECT_EQ(policy_.totals().received.packets, bursts * kMaxBurst);
}

TEST_F(Concurrency, AStalledWorkerHoldsTheWriterBackInsteadOfGrowingMemory) {
  struct Stall : MatchLog {
    void looked(unsigned /*packet*/, size_t stage, RuleId /*rule*/) noexcept override {
      if (stage != 0) return;
      stalled.set_value();
      released.get_future().wait();
    }
    std::promise<void> stalled;
    std::promise<void> released;
  } stall;
  ChangeList start;
  for (uint16_t port = 0; port < 2000; ++port) start.add("two", std::to_string(port), port, kDrop);
  apply(start);

  ModelPacket packet{ethernet(ipv4(udp(1, 7)))};
  const auto burst = burst_of({&packet, 1});
  std::thread worker([&] { Worker(policy_, 0, &stall).process(*burst); });
  stall.stalled.get_future().wait();

  const auto replace_some = [&](uint16_t round) {
    ChangeList list;
    for (uint16_t port = 0; port < 100; ++port) {
      list.put(Change::Kind::Replace, "two", std::to_string(port), port_match(port, port + round), kPass);
    }
    apply(list);
  };
  uint16_t round = 1;
  for (; round < 1000 && !policy_.congested(); ++round) replace_some(round);
  EXPECT_TRUE(policy_.congested());
  EXPECT_LT(policy_.retired_bytes(), size_t{4} << 20);

  auto blocked = std::async(std::launch::async, replace_some, round);
  EXPECT_EQ(blocked.wait_for(100ms), std::future_status::timeout);
  stall.released.set_value();
  blocked.get();
  worker.join();
  EXPECT_EQ(burst->verdict[0], Verdict::Drop);  // the version that the burst began with
  EXPECT_EQ(send(7), "pass");
  EXPECT_FALSE(policy_.congested());
  EXPECT_EQ(policy_.retired_bytes(), 0U);
}

}  // namespace
}  // namespace weir::test
