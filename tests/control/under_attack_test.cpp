// docs/reference/floods.md, and the script for FastNetMon.
#include <fmt/core.h>

#include "tests/control/daemon.h"
#include "tests/support/paths.h"

namespace weir::test {
namespace {

// The example's rules, on the test daemon's ports.
std::string example_rules(const std::string& name) {
  const std::string text = read_file(source_path("config/" + name));
  return with_ports(text.substr(text.find("\nhost:")));
}

TEST(UnderAttack, TheManualsCommandsWork) {
  Daemon daemon(example_rules("host.yaml"));
  const std::string page = read_file(source_path("docs/reference/floods.md"));
  std::string script = R"(set -exo pipefail; cd "$1"; weirctl() { "$0" --control control.sock "$@"; })";
  for (size_t at = 0; (at = page.find("```sh", at)) != std::string::npos;) {
    at += 5;
    script += page.substr(at, page.find("```", at) - at);
  }
  // The same commands, but brief.
  for (size_t at = 0; (at = script.find("weirctl talkers", at)) != std::string::npos; ++at)
    script.insert(at + 15, " --for 20ms");
  std::atomic<bool> done = false;
  std::thread traffic([&] {
    for (unsigned n = 0; !done; ++n) {
      daemon.send_udp(n % 2 == 0 ? 443 : 9);
      if (n % 64 == 0) std::this_thread::sleep_for(100us);
    }
  });
  const Outcome outcome =
      run({"timeout", "120", "bash", "-c", script, build_path("bin/weirctl"), daemon.scratch().path("")});
  done = true;
  traffic.join();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("passes it to the kernel before any stage"));
  EXPECT_THAT(daemon.rule_names(), testing::IsSupersetOf({"junk/flood", "limits/quic"}));
  EXPECT_EQ(daemon.send_udp(443), Verdict::Drop);  // its source has been banned
}

TEST(UnderAttack, AReloadEnforcesAMonitoredStageWithItsCountersAndLimits) {
  const auto in_mode = [](const std::string& mode) {
    return with_ports("stages: [{name: s, mode: " + mode +
                      ", rules: [{name: r, actions: [{police: {bps: 1k, burst: 5000}}], verdict: tx}]}]");
  };
  Daemon daemon(in_mode("monitor"));
  EXPECT_THAT(daemon.ask("rules"), HasSubstr("mode: monitor\n"));
  for (int n = 0; n < 200; ++n) EXPECT_EQ(daemon.send_udp(9), Verdict::Pass);
  EXPECT_THAT(daemon.apply(in_mode("enforce")), HasSubstr("stage"));
  // The bucket is still empty. A full one would pass all of these.
  int dropped = 0;
  for (int n = 0; n < 100; ++n) dropped += daemon.send_udp(9) == Verdict::Drop;
  EXPECT_GT(dropped, 0);
  EXPECT_EQ(daemon.rule_packets()["s/r"], 300);
}

class FastNetMon : public testing::Test {
 protected:
  // FastNetMon uses popen, and writes a report that may be larger than the pipe.
  Outcome notify(const std::string& arguments, const std::string& environment = "") const {
    const std::string report = arguments.ends_with("unban") ? "" : "head -c 200000 /dev/zero | ";
    return run({"bash", "-c",
                report + R"(WEIRCTL="$1" WEIR_CONTROL="$2" )" + environment + R"( "$0" )" + arguments +
                    R"(; exit $((PIPESTATUS[0] > 128 ? 99 : $?)))",
                source_path("scripts/fastnetmon-notify.sh"), build_path("bin/weirctl"), daemon_.socket()});
  }

  // The stages that a packet meets, in words.
  std::string way_of(const std::string& source, const std::string& destination) const {
    return daemon_.weirctl({"explain", "src_ip=" + source, "dst_ip=" + destination}).out;
  }

  Daemon daemon_{example_rules("scrubber.yaml")};
};

TEST_F(FastNetMon, BansAndUnbansEitherFamilyInEitherDirection) {
  for (const auto& [ours, theirs] :
       {std::pair("203.0.113.99", "192.0.2.1"), {"2001:db8:c::99", "2001:db8::1"}}) {
    for (const std::string direction : {"incoming", "outgoing", "other"}) {
      const bool incoming = direction != "outgoing";
      bool banned = false;
      for (const std::string action :
           {"unban", "attack_details", "ban", "ban", "attack_details", "unban", "ban", "unban"}) {
        const Outcome outcome = notify(fmt::format("{} {} 250000 {}", ours, direction, action));
        EXPECT_EQ(outcome.status, 0) << action << outcome.err;
        if (action != "attack_details") banned = action == "ban";
        const std::string way = incoming ? way_of(theirs, ours) : way_of(ours, theirs);
        EXPECT_EQ(way.find(incoming ? "stage attacked: rule" : "rule banned") != std::string::npos, banned)
            << action << way;
      }
    }
  }
}

TEST_F(FastNetMon, ABanMayEndByItself) {
  const auto is_banned = [&] {
    return way_of("192.0.2.1", "203.0.113.99").find("rule attacked") != std::string::npos;
  };
  ASSERT_EQ(notify("203.0.113.99 incoming 1 ban", "WEIR_BAN_TTL=1h").status, 0);
  EXPECT_TRUE(is_banned());
  ASSERT_EQ(notify("203.0.113.99 incoming 1 unban").status, 0);
  ASSERT_EQ(notify("203.0.113.99 incoming 1 ban", "WEIR_BAN_TTL=1ms").status, 0);
  EXPECT_TRUE(eventually([&] { return !is_banned(); }));
}

TEST_F(FastNetMon, FailsWithTheCauseAndStillReadsTheReport) {
  const std::pair<const char*, const char*> cases[] = {{"203.0.113.99 sideways 1 ban", "unknown direction"},
                                                       {"203.0.113.99 incoming 1 bann", "unknown action"},
                                                       {"203.0.113.999 incoming 1 ban", "203.0.113.999"},
                                                       {"--help incoming 1 ban", "--help"},
                                                       {"203.0.113.99 unban", "four arguments"}};
  for (const auto& [arguments, message] : cases) {
    const Outcome outcome = notify(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_EQ(notify("203.0.113.99 incoming 1 ban", R"(WEIR_CONTROL="$2.absent")").status, 1);
}

}  // namespace
}  // namespace weir::test
