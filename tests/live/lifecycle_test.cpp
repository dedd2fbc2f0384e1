// Starting, refusing to start, and stopping.
#include <fmt/core.h>

#include <csignal>
#include <thread>

#include "tests/live/rig/lab.h"
#include "tests/support/paths.h"
#include "weir/base/error.h"

namespace weir::test {
namespace {

class Lifecycle : public Lab {
 protected:
  static std::string one_port(const std::string& keys) {
    return "version: 1\nports: [{name: wan, " + keys + "}]\nhost: [arp]\n";
  }
};

TEST_F(Lifecycle, SignalsLeaveEverythingAsItWas) {
  middle->space.run("ip link set lan promisc on");
  const std::string before = settings();
  for (const int signal : {SIGINT, SIGTERM}) {
    start(kBothPorts + kBridge + (signal == SIGTERM ? "on_exit: open\n" : ""));
    EXPECT_THAT(link_details("wan"), AllOf(HasSubstr("prog/xdp"), HasSubstr("promiscuity 1")));
    EXPECT_THAT(link_details("lan"), HasSubstr("PROMISC"));
    const Outcome outcome = daemon->stop(signal);
    expect_clean_exit(outcome);
    EXPECT_THAT(outcome.err, AllOf(Not(HasSubstr("rror")), Not(HasSubstr("weir: warning"))));
    EXPECT_TRUE(eventually([&] { return settings() == before; })) << settings();
  }
}

TEST_F(Lifecycle, KillLeavesNoProgramAndARestartAtOnceWorks) {
  const std::string before = settings();
  const std::string rules = one_port("iface: wan, promiscuous: true") + "on_exit: open\nearly_drop: false\n";
  start(rules);
  const Wire in(left->space, "eth0");
  for (int round = 0; round < 20; ++round) {
    const unsigned old_program = xdp_program_id("wan");
    const std::unique_ptr<Daemon> dying = std::move(daemon);
    dying->process().signal(SIGKILL);
    start(rules);
    ASSERT_THAT(xdp_program_id("wan"), AllOf(Not(0), Not(old_program)));
    // A queue that was bound too early would look well and receive nothing.
    for (uint16_t flow = 1; flow <= 50; ++flow) in.send(datagram(*middle, flow));
    ASSERT_EQ(stats_after(50).number("/ports/0/rx/packets"), 50);
  }
  daemon->stop(SIGKILL);
  EXPECT_TRUE(eventually([&] { return xdp_program_id("wan") == 0; }));
  EXPECT_THAT(settings(), AllOf(Not(HasSubstr("weirpass")), Not(HasSubstr("promiscuity 1"))));
  EXPECT_TRUE(ping(*left, middle->address));
  middle->space.run(build_path("bin/weir").string() + " cleanup");
  EXPECT_EQ(settings(), before);
}

TEST_F(Lifecycle, AnIdleWorkerSleepsOnlyIfAskedTo) {
  const auto naps = [&] {
    uint64_t sum = 0;
    for (const int thread : daemon->worker_threads()) {
      const std::string status = read_file(fmt::format("/proc/{}/status", thread));
      sum += std::stoull(status.substr(status.find("\nvoluntary_ctxt_switches:") + 25));
    }
    return sum;
  };
  start(kBothPorts + kBridge, {.spin = true});
  const uint64_t at_start = naps();
  EXPECT_TRUE(ping(*left, right->address));
  EXPECT_LT(naps(), at_start + 20);

  const Outcome applied =
      daemon->weirctl({"apply", daemon->write_rules(kBothPorts + kBridge + "idle: sleep\n")});
  EXPECT_THAT(applied.out, HasSubstr("idle"));
  EXPECT_THAT(daemon->weirctl({"rules"}).out, HasSubstr("\nidle: sleep\n"));
  EXPECT_TRUE(eventually([&] { return naps() > at_start + 100; }));
  expect_transfer(*left, *right, 5000, 100'000);
}

TEST_F(Lifecycle, ReportsTheModeObtained) {
  for (const auto& [asked, obtained] :
       {std::pair("auto", "native"), {"native", "native"}, {"generic", "generic"}}) {
    start(one_port(fmt::format("iface: wan, mode: {}", asked)));
    EXPECT_EQ(daemon->status().string("/ports/0/mode"), obtained);
    EXPECT_THAT(link_details("wan"),
                AllOf(HasSubstr(obtained == std::string("native") ? " xdp " : " xdpgeneric "),
                      HasSubstr("promiscuity 0")));
    EXPECT_TRUE(ping(*left, middle->address));
    expect_clean_exit(daemon->stop(SIGINT));
  }
}

TEST_F(Lifecycle, AModeThatIsDemandedAndNotGrantedIsAnError) {
  Outcome outcome = refusal(one_port("iface: wan, mode: zero-copy"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("`mode: zero-copy` is demanded"));

  // A veth refuses native XDP while its peer may send frames larger than a page.
  left->space.run("ip link set eth0 mtu 9000");
  outcome = refusal("version: 1\nports: [{name: lan, iface: lan}, {name: wan, iface: wan, mode: native}]\n");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("`mode: native` is demanded"));

  start(one_port("iface: wan"));
  EXPECT_EQ(daemon->status().string("/ports/0/mode"), "generic");
  EXPECT_THAT(daemon->process().err(), HasSubstr("using the slower generic mode"));
}

TEST_F(Lifecycle, AnothersProgramIsNamedAndLeftAlone) {
  const UniqueFd other = attach_other_program("lan");
  ASSERT_TRUE(other);
  const Outcome outcome = refusal(kBothPorts);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr(fmt::format("'neighbour' (id {})", xdp_program_id("lan"))),
                                 HasSubstr("ip link set lan xdp off")));
}

TEST_F(Lifecycle, AJumboMtuIsRefusedWithItsLimit) {
  middle->space.run("ip link set lan mtu 9000");
  const Outcome outcome = refusal(kBothPorts);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("MTU is 9000"), HasSubstr("ip link set lan mtu 3498")));
}

TEST_F(Lifecycle, MistakesAreExplainedBeforeAnythingIsTouched) {
  const std::pair<std::string, std::string> mistakes[] = {
      {one_port("iface: wann"),
       "no such interface in this network namespace (see `ip link`); did you mean 'wan'?"},
      {one_port("iface: lo"), "not an Ethernet interface"},
      {one_port("iface: wan, queues: [2]"), "no queue 2; it has queues 0-1"},
      {one_port("iface: wan") + "defualt: drop\n", "rules.yaml:4:1: "},
      {"version: 1\nports: [{name: wan, iface: wan}, {name: lab, device: net_null0}]\n", "no such device"}};
  for (const auto& [rules, message] : mistakes) {
    const Outcome outcome = refusal(rules);
    EXPECT_EQ(outcome.status, 2) << rules;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  const Outcome unknown = refusal(kBothPorts, {.eal = {"--no-such-option"}});
  EXPECT_EQ(unknown.status, 2);
  EXPECT_THAT(unknown.err, HasSubstr("--no-such-option"));
  EXPECT_EQ(unknown.out, "");
  EXPECT_THAT(refusal(kBothPorts, {.eal = {"-m", "32"}}).err, HasSubstr("give the EAL more memory"));
}

TEST_F(Lifecycle, MissingPrivilegesAreNamed) {
  const Outcome outcome = refusal(kBothPorts, {.wrapper = {"setpriv", "--bounding-set=-net_admin"}});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("lacks: CAP_NET_ADMIN."), HasSubstr("as root")));
}

TEST_F(Lifecycle, TrafficDuringTheStartIsNotReportedAsUnfiltered) {
  const Wire in(left->space, "eth0");
  const Bytes frame = datagram(*middle, 1);
  const std::jthread sender([&](const std::stop_token& stop) {
    for (int sent = 0; sent < 50'000 && !stop.stop_requested(); ++sent) {
      try {
        in.send(frame);
      } catch (const Error&) {
        // A veth drops frames while its peer takes an XDP program.
      }
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  });
  start(one_port("iface: wan") + "on_exit: open\nearly_drop: false\n");
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/ports/0/rx/packets") > 0; }));
  EXPECT_EQ(daemon->stats().number("/ports/0/unfiltered/packets"), 0);
}

TEST_F(Lifecycle, OutlivesAnInterface) {
  start(kBothPorts + "host: [arp, {ip_proto: icmp}]\ndefault: {forward: lan}\n");
  const Wire in(left->space, "eth0");
  const auto lose_ten = [&](uint64_t total) {
    for (int i = 0; i < 10; ++i) in.send(datagram(*right, 1));
    return eventually([&] { return daemon->stats().number("/ports/1/losses/tx_dropped") >= total; });
  };
  right->space.run("ip link set eth0 down");
  ASSERT_TRUE(lose_ten(10));
  const Json before = stats_after(10);
  EXPECT_EQ(daemon->weirctl({"status"}).status, 0);

  middle->space.run("ip link delete lan");
  EXPECT_TRUE(
      eventually([&] { return daemon->process().err().find("the interface is gone") != std::string::npos; }));
  const Outcome status = daemon->weirctl({"status"});
  EXPECT_EQ(status.status, 1);
  EXPECT_THAT(status.out, HasSubstr("GONE"));
  EXPECT_TRUE(daemon->status().flag("/ports/1/gone"));
  EXPECT_TRUE(lose_ten(before.number("/ports/1/losses/tx_dropped") + 10));
  EXPECT_EQ(daemon->stats().number("/ports/1/tx/packets"), before.number("/ports/1/tx/packets"));
  EXPECT_TRUE(ping(*left, middle->address));
}

}  // namespace
}  // namespace weir::test
