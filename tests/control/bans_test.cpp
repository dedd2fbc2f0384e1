// The action for fail2ban, under the real one, and the script for CrowdSec's bouncer.
#include <fmt/core.h>

#include <fstream>

#include "tests/control/daemon.h"
#include "tests/support/paths.h"
#include "weir/telemetry/report.h"

namespace weir::test {
namespace {

class Bans : public testing::Test {
 protected:
  static constexpr double kForGood = 1e18;

  // In seconds: 0 if it is not banned.
  double ban_of(const std::string& address) const {
    const Report found = Report::from_json(daemon.ask("sets", {{"format", "json"}, {"addresses", address}}));
    double longest = 0;
    for (const Report* set : found.items("sets")) {
      for (const Report* change : set->items("changes"))
        longest = std::max(longest, change->has("ttl_ms") ? change->number("ttl_ms") / 1000 : kForGood);
    }
    return longest;
  }

  Daemon daemon{with_ports("sets: {banned: {}, crowdsec: {}}")};
};

class Fail2ban : public Bans {
 protected:
  void SetUp() override {
    if (!is_installed("fail2ban-server")) GTEST_SKIP() << "needs fail2ban";
    std::filesystem::create_directory(files.path("action.d"));
    std::filesystem::copy(source_path("packaging/fail2ban/weir.conf"), files.path("action.d"));
    files.write("fail2ban.conf", fmt::format("[Definition]\nloglevel = INFO\nlogtarget = {0}own.log\n"
                                             "syslogsocket = auto\nsocket = {0}socket\npidfile = {0}pid\n"
                                             "dbfile = {0}db\ndbpurgeage = 1d\nallowipv6 = yes\n",
                                             files.path("")));
    // Without `tail`, a jail skips the undated lines that are there when it first looks, which may be after
    // it has said that it started.
    std::string jails = fmt::format(
        "[DEFAULT]\nenabled = true\nbackend = polling\nusedns = no\nignoreself = false\nfilter =\n"
        "maxretry = 1\nfindtime = 600\ndatepattern = {{NONE}}\nlogpath = {} tail\n"
        "action = weir[weirctl=\"{}\", control=\"{}\", set=banned, marker=\"{}\"]\n",
        files.write("log", "started\n"), build_path("bin/weirctl").string(), daemon.socket(),
        files.path("marker"));
    for (const auto& [jail, time] : {std::pair("hour", "1h"), {"always", "-1"}, {"brief", "2"}})
      jails += fmt::format("[{0}]\nbantime = {1}\nfailregex = ^{0}: failed login from <ADDR>$\n", jail, time);
    files.write("jail.conf", jails);
    server = std::jthread([this] {
      const Outcome outcome = run({"timeout", "120", "fail2ban-server", "-f", "-c", files.path(""), "start"});
      EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    });
    ASSERT_TRUE(eventually([&] { return logged("Jail 'brief' started"); }));
  }
  void TearDown() override {
    if (server.joinable()) client({"stop"});
  }

  Outcome client(std::vector<std::string> words) const {
    words.insert(words.begin(), {"fail2ban-client", "-c", files.path("")});
    return run(words);
  }
  bool logged(const std::string& text) const {
    return exists(std::filesystem::path(files.path("own.log"))) &&
           read_file(files.path("own.log")).find(text) != std::string::npos;
  }

  ScratchDirectory files;
  std::jthread server;
};

TEST_F(Fail2ban, BansFromALogLineForAWhileOrForGood) {
  std::ofstream(files.path("log"), std::ios::app) << "hour: failed login from 192.0.2.1\n"
                                                     "brief: failed login from 192.0.2.1\n"
                                                     "always: failed login from 2001:db8::2\n"
                                                     "brief: failed login from 192.0.2.3\n";
  ASSERT_TRUE(eventually([&] { return ban_of("192.0.2.1") > 3000 && ban_of("2001:db8::2") == kForGood; }))
      << read_file(files.path("own.log"));
  EXPECT_LE(ban_of("192.0.2.1"), 3600);

  // The end of the brief ban leaves the other jail's in force. A slow machine may find it over already.
  ASSERT_TRUE(eventually([&] { return logged("[brief] Unban 192.0.2.3") || logged("[brief] Ignore"); }))
      << read_file(files.path("own.log"));
  EXPECT_TRUE(eventually([&] { return ban_of("192.0.2.3") == 0; }));
  ASSERT_EQ(client({"unban", "2001:db8::2"}).status, 0);
  EXPECT_EQ(ban_of("2001:db8::2"), 0);
  EXPECT_GT(ban_of("192.0.2.1"), 3000);

  ASSERT_EQ(client({"set", "hour", "unbanip", "192.0.2.1"}).status, 0);
  EXPECT_EQ(ban_of("192.0.2.1"), 0);
  EXPECT_FALSE(logged("ERROR")) << read_file(files.path("own.log"));
}

TEST_F(Fail2ban, AFailureDuringABanMovesItsEndInWeirToo) {
  const auto fail = [&] {
    std::ofstream(files.path("log"), std::ios::app) << "hour: failed login from 192.0.2.1\n";
  };
  fail();
  ASSERT_TRUE(eventually([&] { return ban_of("192.0.2.1") > 3000; }));
  // fail2ban looks again only after three seconds.
  std::this_thread::sleep_for(std::chrono::seconds(5));
  ASSERT_EQ(run({build_path("bin/weirctl"), "--control", daemon.socket(), "set", "reset", "banned"}).status,
            0);
  fail();
  EXPECT_TRUE(eventually([&] { return ban_of("192.0.2.1") > 3000; })) << read_file(files.path("own.log"));
}

TEST_F(Bans, CrowdSecsAreTakenAndItsOtherDecisionsAreNot) {
  const auto decide = [&](const std::string& action, const std::string& value, const std::string& seconds,
                          const std::string& scope = "Ip", const std::string& type = "ban") {
    return run({"env", "WEIRCTL=" + build_path("bin/weirctl").string(), "WEIR_CONTROL=" + daemon.socket(),
                source_path("scripts/crowdsec-bouncer.sh"), action, value, seconds, "a reason",
                fmt::format(R"({{"scenario":"a,\"type\":\"ban\"","scope":"{}","type":"{}","value":"{}"}})",
                            scope, type, value)})
        .status;
  };
  EXPECT_EQ(decide("add", "192.0.2.1", "3600"), 0);
  EXPECT_NEAR(ban_of("192.0.2.1"), 3500, 100);
  EXPECT_EQ(decide("add", "2001:db8::/64", "999999999999", "Range"), 0);
  EXPECT_GT(ban_of("2001:db8::7"), 3e8);

  EXPECT_EQ(decide("add", "192.0.2.2", "3600", "Ip", "captcha"), 0);
  EXPECT_EQ(decide("add", "192.0.2.2", "-5"), 0);
  EXPECT_EQ(decide("add", "XA", "3600", "Country"), 0);
  EXPECT_EQ(decide("del", "192.0.2.1", "0", "Ip", "captcha"), 0);
  EXPECT_EQ(ban_of("192.0.2.2"), 0);
  EXPECT_GT(ban_of("192.0.2.1"), 0);

  // The end of a range's ban leaves those inside it.
  EXPECT_EQ(decide("add", "192.0.2.0/24", "60", "Range"), 0);
  EXPECT_GT(ban_of("192.0.2.2"), 0);
  EXPECT_EQ(decide("del", "192.0.2.0/24", "-1", "Range"), 0);
  EXPECT_EQ(ban_of("192.0.2.2"), 0);
  EXPECT_GT(ban_of("192.0.2.1"), 3000);

  for (int again = 0; again < 2; ++again) EXPECT_EQ(decide("del", "192.0.2.1", "-1"), 0);
  EXPECT_EQ(ban_of("192.0.2.1"), 0);
  EXPECT_EQ(decide("add", "0.0.0.0/0", "60", "Range"), 2);
  EXPECT_EQ(decide("add", "--help", "60"), 2);
  EXPECT_EQ(decide("add", "192.0.2.1", "soon"), 2);
  EXPECT_EQ(decide("ban", "192.0.2.1", "60"), 2);
}

}  // namespace
}  // namespace weir::test
