// `detect` in the daemon, by the machine's clock. Floods from known amplifiers need no time to learn.
#include "tests/control/daemon.h"
#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "tests/support/scrape.h"

namespace weir::test {
namespace {

std::string detecting(const std::string& keys, const std::string& stages = "[{name: auto}]") {
  return with_ports("detect: [{name: 'a\"b', protect: 198.51.100.0/24, above: {pps: 100}, " + keys +
                    "}]\nstages: " + stages + "\n");
}

// Runs frames through the daemon's worker, in memory, for as long as it lives.
class Reflection {
 public:
  explicit Reflection(Daemon& daemon)
      : thread_([this, &daemon](const std::stop_token& stop) {
          for (uint16_t n = 0; !stop.stop_requested(); ++n) {
            is_dropped =
                daemon.send(ethernet(ipv4(udp(123, 1024 + n % 50000, Bytes(440, 0))))) == Verdict::Drop;
            if (n % 16 == 0) std::this_thread::sleep_for(4ms);
          }
        }) {}

  std::atomic<bool> is_dropped = false;

 private:
  std::jthread thread_;
};

TEST(Detect, AnAttackShowsEverywhere) {
  const ScratchDirectory scratch;
  const std::string events = scratch.write("events", "");
  Daemon daemon(detecting("mitigate: auto, notify: [/usr/bin/tee, -a, " + events + "]"));
  EXPECT_THAT(daemon.weirctl({"attacks"}).out, HasSubstr("no attacks"));
  const Reflection flood(daemon);
  ASSERT_TRUE(eventually([&] { return flood.is_dropped.load(); }));

  const std::string match = "{dst_ip: 198.51.100.1, ip_proto: udp, src_port: 123, ip_len: 468}";
  const Report attacks = Report::from_json(daemon.weirctl({"attacks", "--json"}).out);
  const Report& attack = *attacks.items("attacks").at(0);
  const std::string rule = attack.items("signatures").at(0)->text("rule");
  EXPECT_EQ(attack.text("target"), "198.51.100.1");
  EXPECT_GT(attack.number("peak_pps"), 100);
  EXPECT_FALSE(attack.has("end"));
  EXPECT_THAT(daemon.weirctl({"attacks"}).out, HasSubstr("drop " + match));
  EXPECT_THAT(daemon.log(),
              testing::Contains(testing::AllOf(HasSubstr("attack 1 on 198.51.100.1"), HasSubstr("started"))));
  EXPECT_THAT(daemon.ask("rules"), testing::AllOf(HasSubstr(match), HasSubstr("# automatic")));
  EXPECT_GT(daemon.rule_packets()["auto/" + rule], 0);
  EXPECT_THAT(
      daemon.weirctl({"explain", "dst_ip=198.51.100.1", "ip_proto=udp", "src_port=123", "ip_len=468"}).out,
      HasSubstr("added automatically"));
  EXPECT_THAT(daemon.weirctl({"top", "--interval", "100ms"}).out, HasSubstr("ATTACK on 198.51.100.1"));
  EXPECT_THAT(daemon.ask("status"), HasSubstr("ATTACKED:"));
  const std::string page = daemon.ask("metrics");
  EXPECT_EQ(series_value(page, R"(weir_attack_mitigated{detector="a\"b",target="198.51.100.1"})"), 1);
  EXPECT_EQ(series_value(page, R"(weir_attacks_active{detector="a\"b"})"), 1);

  // Taking the detector and its stage away ends the attack, and needs no --drop-orphans.
  daemon.apply(with_ports(""));
  ASSERT_TRUE(eventually([&] { return read_file(events).find(R"({"event":"end")") != std::string::npos; }));
  EXPECT_THAT(read_file(events), testing::StartsWith(R"({"event":"start","id":1,"detector":"a\"b")"));
  EXPECT_TRUE(
      Report::from_json(daemon.ask("attacks", {{"format", "json"}})).items("attacks").at(0)->has("end"));

  if (!is_installed("promtool")) GTEST_SKIP() << "promtool is not installed";
  const Outcome checked = run({"promtool", "check", "metrics"}, page);
  EXPECT_EQ(checked.status, 0) << checked.out << checked.err;
  // Each name that the shipped alerts use for attacks is on the page.
  const std::string alerts = read_file(source_path("config/prometheus-alerts.yml"));
  for (const std::string start : {"weir_attack", "weir_notify"}) {
    for (size_t at = 0; (at = alerts.find(start, at)) != std::string::npos; ++at)
      EXPECT_THAT(page, HasSubstr("# TYPE " +
                                  alerts.substr(
                                      at, alerts.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at) - at) +
                                  ' '));
  }
}

TEST(Detect, AStopEndsItsAttacksForTheNotifyProgram) {
  const ScratchDirectory scratch;
  const std::string events = scratch.write("events", "");
  {
    Daemon daemon(detecting("mitigate: auto, notify: [/usr/bin/tee, -a, " + events + "]"));
    const Reflection flood(daemon);
    ASSERT_TRUE(eventually([&] { return flood.is_dropped.load(); }));
  }
  EXPECT_THAT(read_file(events),
              testing::AllOf(HasSubstr(R"({"event":"end","id":1,)"), HasSubstr(R"("active":false)")));
}

TEST(Detect, ItsRulesFollowReloadsAreNotSavedAndWaitForNoNotifyProgram) {
  const ScratchDirectory scratch;
  const std::string keys = "notify: [/bin/sleep, 60], mitigate: ";
  const std::string stages = "[{name: trial, mode: monitor}, {name: auto}]";
  {
    Daemon daemon(detecting(keys + "trial", stages), {.state = scratch.path("state")});
    const Reflection flood(daemon);
    ASSERT_TRUE(eventually([&] { return !daemon.rule_names().empty(); }));
    EXPECT_FALSE(flood.is_dropped);

    daemon.apply(detecting(keys + "auto", stages));
    ASSERT_TRUE(eventually([&] { return flood.is_dropped.load(); }));
    const std::vector<std::string> names = daemon.rule_names();
    EXPECT_THAT(names, ElementsAre(testing::StartsWith("auto/")));
    EXPECT_THAT(daemon.ask("rules"), HasSubstr(", until: "));

    // A deleted rule comes back, but one of the user's wins over it.
    EXPECT_EQ(daemon.weirctl({"del", "auto", names[0].substr(5)}).status, 0);
    EXPECT_TRUE(eventually([&] { return daemon.rule_names() == names; }));
    daemon.put("auto", "{name: spare, match: {src_port: 123}, verdict: next}");
    EXPECT_TRUE(eventually([&] { return !flood.is_dropped; }));
    daemon.apply(detecting(keys + "auto", stages));
    daemon.ask("sync");
  }
  EXPECT_THAT(Daemon(detecting(keys + "auto", stages), {.state = scratch.path("state")}).rule_names(),
              ElementsAre("auto/spare"));
}

TEST(Detect, TheShippedAlertsPassTheirTests) {
  if (!is_installed("promtool")) GTEST_SKIP() << "promtool is not installed";
  const Outcome checked = run({"promtool", "check", "rules", source_path("config/prometheus-alerts.yml")});
  EXPECT_EQ(checked.status, 0) << checked.out << checked.err;
  const Outcome tested = run({"promtool", "test", "rules", source_path("tests/control/alerts_test.yml")});
  EXPECT_EQ(tested.status, 0) << tested.out << tested.err;
}

}  // namespace
}  // namespace weir::test
