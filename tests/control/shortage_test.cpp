// The daemon without memory, and with a stalled worker.
#include <future>
#include <semaphore>

#include "tests/control/daemon.h"
#include "tests/control/failing_new.h"

namespace weir::test {
namespace {

// Fails the first allocation that `attempt` causes in the daemon, then the second, and so on.
void fail_each_allocation(const std::function<void(Daemon&)>& prepare,
                          const std::function<bool(Daemon&)>& attempt) {
  const auto state_of = [](Daemon& daemon) {
    std::string rules = daemon.ask("rules");
    for (size_t at = 0; (at = rules.find("until: ", at)) != std::string::npos;) {
      rules.replace(at, rules.find('\n', at) - at, "expires");
    }
    return std::tuple(rules, daemon.host().matches, daemon.status("roll_back_in_ms") == "null",
                      daemon.send_udp(53));
  };
  const auto prepared = [&] {
    auto daemon = std::make_unique<Daemon>();
    prepare(*daemon);
    return daemon;
  };
  auto daemon = prepared();
  const auto before = state_of(*daemon);
  ASSERT_TRUE(attempt(*daemon));
  const auto after = state_of(*daemon);
  ASSERT_NE(before, after);

  for (const bool for_good : {false, true}) {
    daemon = prepared();
    int64_t successes = 0;
    for (bool failed = true; failed; ++successes) {
      bool done = false;
      try {
        const FailingNew failing(successes, for_good);
        done = attempt(*daemon);
      } catch (const Error& error) {
        ASSERT_THAT(error.what(), HasSubstr("out of memory")) << successes;
      }
      failed = FailingNew::has_failed();
      ASSERT_EQ(state_of(*daemon), done ? after : before) << successes;
      if (done) daemon = prepared();
    }
    EXPECT_GT(successes, 10);
  }
}

TEST(OutOfMemory, ABatchIsMadeAndAcknowledgedOrNeither) {
  fail_each_allocation([](Daemon&) {},
                       [](Daemon& daemon) { return daemon.connect().commit(mixed_batch()).ok(); });
}

constexpr std::string_view kOtherPolicy = R"(host: [arp]
stages: [{name: edge, type: flower, rules: [{name: mine, verdict: tx}, {name: web, verdict: drop}]}]
)";

TEST(OutOfMemory, AnApplyIsMadeAndAcknowledgedOrNeither) {
  fail_each_allocation(
      [](Daemon& daemon) { daemon.put("edge", "{name: mine, verdict: next}", 1h); },
      [](Daemon& daemon) {
        return !daemon.apply(with_ports(kOtherPolicy), {{"confirm_within_ms", "3600000"}}).empty();
      });
}

TEST(OutOfMemory, ARollBackIsMadeAndAcknowledgedOrNeither) {
  fail_each_allocation(
      [](Daemon& daemon) {
        daemon.put("edge", "{name: mine, match: {dst_port: 1}, verdict: next}", 1h);
        daemon.apply(with_ports(kOtherPolicy), {{"confirm_within_ms", "3600000"}});
      },
      [](Daemon& daemon) { return daemon.ask("rollback").empty(); });
}

TEST(OutOfMemory, ExpiryIsOnlyPutOff) {
  Daemon daemon;
  daemon.put("edge", "{name: brief, match: {dst_port: 9}, verdict: drop}", 200ms);
  {
    const FailingNew failing(0, true);
    std::this_thread::sleep_for(250ms);
  }
  EXPECT_TRUE(eventually([&] { return daemon.send_udp(9) == Verdict::Pass; }));
}

// Stops its worker in the middle of a burst.
struct StallingObserver : Observer {
  std::binary_semaphore stalled{0};
  std::binary_semaphore resume{0};
  void malformed(unsigned, Malformed) noexcept override {}
  void looked(unsigned, size_t, RuleId) noexcept override {}
  void unmatched(unsigned) noexcept override {
    stalled.release();
    resume.acquire();
  }
};

TEST(Congestion, HoldsChangesBackButAnswersQuestions) {
  Daemon daemon(usual_rules(), {.max_retired_bytes = 1});
  StallingObserver observer;
  std::thread stuck([&] {
    Worker worker(daemon.policy(), 1, &observer);
    process_udp(worker, 1);
  });
  observer.stalled.acquire();
  daemon.put("edge", "{name: first, match: {dst_port: 7}, verdict: drop}");

  auto held = std::async(std::launch::async,
                         [&] { daemon.put("edge", "{name: held, match: {dst_port: 8}, verdict: drop}"); });
  EXPECT_TRUE(eventually([&] { return daemon.status("clients_waiting") == "1"; }));
  {
    const RawClient impatient(daemon.socket());
    impatient.send(Bytes(mixed_batch().bytes()) + commit_frame());
    EXPECT_TRUE(eventually([&] { return daemon.status("clients_waiting") == "2"; }));
  }
  EXPECT_TRUE(eventually([&] { return daemon.status("clients_waiting") == "1"; }));
  daemon.server().request_reload();
  EXPECT_THAT(daemon.ask("status"), HasSubstr("CONGESTED"));
  EXPECT_EQ(daemon.send_udp(8), Verdict::Pass);
  EXPECT_EQ(daemon.rule_packets().size(), 3U);
  EXPECT_THAT(daemon.log(), IsEmpty());

  observer.resume.release();
  stuck.join();
  held.get();
  EXPECT_THAT(daemon.rule_names(), ElementsAre("edge/first", "edge/held", "edge/dns", "edge/web"));
  EXPECT_TRUE(eventually([&] { return daemon.log().size() == 1; }));
}

}  // namespace
}  // namespace weir::test
