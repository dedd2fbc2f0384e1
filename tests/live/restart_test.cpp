// What holds while weir is down or ill, and who hears of it.
#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <map>
#include <set>
#include <thread>

#include "tests/live/restart_lab.h"
#include "tests/support/paths.h"
#include "weir/base/error.h"

namespace weir::test {
namespace {

TEST_F(Restart, OnExitHoldsAfterAStopAndAKillUntilCleanup) {
  for (const auto& [choice, expected] : {std::pair("open", "host other listed"),
                                         {"closed", "host"},
                                         {"keep", "host other"},
                                         {"hold", "host other"}}) {
    for (const int signal : {SIGTERM, SIGKILL}) {
      SCOPED_TRACE(fmt::format("{} {}", choice, signal));
      start(rules(choice));
      stop(signal);
      if (choice == std::string("open")) {
        ASSERT_TRUE(eventually([&] { return xdp_program_id("wan") == 0; }));
      }
      EXPECT_EQ(arrivals(), expected);
      const Outcome cleaned = weir({"cleanup"});
      EXPECT_EQ(cleaned.status, 0) << cleaned.out << cleaned.err;
      EXPECT_EQ(cleaned.out.find("wan: removed the XDP program") == std::string::npos,
                choice == std::string("open"));
      expect_nothing_left();
    }
  }
}

TEST_F(Restart, AStopOfTheServiceLiftsOnlyTheHoldOfItsOwnDeadDaemon) {
  start(rules("keep"));
  stop(SIGKILL);
  end_service("7 weir.service stop running");
  EXPECT_EQ(arrivals(), "host other");

  start(rules("hold"));
  stop(SIGKILL);
  for (const char* job : {"", "7 weir.service restart running"}) end_service(job);
  EXPECT_EQ(arrivals(), "host other");
  const auto edit_note = [&](const char* edit) {
    return run({"sh", "-c", R"(sed -i "$1" "$0"kept-*)", middle->space.run_directory(), edit}).status;
  };
  ASSERT_EQ(edit_note("3s/^/other/"), 0);
  end_service("7 weir.service stop running");
  EXPECT_EQ(arrivals(), "host other");
  ASSERT_EQ(edit_note("3s/^other//"), 0);
  end_service("7 weir.service stop running");
  EXPECT_EQ(arrivals(), "host other listed");
  expect_nothing_left();
}

TEST_F(Restart, AnInterfaceThatLeavesTheFileLosesTheHoldOfItsOwnDaemon) {
  const std::string only_lan = "version: 1\nports: [{name: lan, iface: lan}]\n";
  const DaemonOptions same{.control = files.path("control")};
  start(rules("keep"), same);
  stop(SIGKILL);
  start(only_lan, same).stop(SIGINT);
  EXPECT_EQ(arrivals(), "host other");

  start(rules("hold"), same);
  stop(SIGKILL);
  start(rules("hold"), same);
  EXPECT_EQ(arrivals(), "host other");
  stop(SIGKILL);
  start(only_lan).stop(SIGINT);
  EXPECT_EQ(arrivals(), "host other");
  EXPECT_THAT(start(only_lan, same).stop(SIGINT).err, HasSubstr("wan is no longer a port"));
  EXPECT_EQ(arrivals(), "host other listed");

  start_waiting("hold", same);
  daemon->stop(SIGKILL);
  EXPECT_EQ(arrivals(), "host other");
  start(only_lan, same).stop(SIGINT);
  EXPECT_EQ(arrivals(), "host other listed");
  expect_nothing_left();
}

TEST_F(Restart, AnInterfaceThatIsMadeAnewWhileWeirIsDownGetsTheKeptFilter) {
  start(rules("hold"));
  stop(SIGKILL);
  for (const char* name : {"wan", "lan"}) EXPECT_EQ(weir({"reattach", name}).out, "nothing to reattach\n");
  EXPECT_EQ(weir({"reattach", "wann"}).status, 2);
  for (int time = 0; time < 2; ++time) {
    make_wan_anew([&] { EXPECT_THAT(weir({"reattach", "wan"}).out, HasSubstr("in force again")); });
    EXPECT_EQ(arrivals(), "host other");
  }
  start(rules("hold"));
  EXPECT_EQ(daemon->status().string("/ports/0/mode"), "native");
  stop(SIGKILL);

  // Once it is lifted, it does not come back.
  make_wan_anew([&] {
    EXPECT_EQ(weir({"cleanup", "--held"}).status, 0);
    EXPECT_EQ(weir({"reattach", "wan"}).out, "nothing to reattach\n");
  });
  EXPECT_EQ(arrivals(), "host other listed");
}

TEST_F(Restart, WhileAnInterfaceIsMissingTheOthersAreFiltered) {
  start_waiting("hold");
  EXPECT_EQ(arrivals(), "host other");
  EXPECT_THAT(daemon->stop(SIGINT).err, HasSubstr("the filter is lifted"));
  expect_nothing_left();

  start_waiting("closed");
  EXPECT_THAT(daemon->stop(SIGINT).err, HasSubstr("the filter stays"));
  EXPECT_EQ(arrivals(), "host");
  EXPECT_EQ(weir({"cleanup"}).status, 0);

  start_waiting("hold");
  make_wan_anew([&] { EXPECT_TRUE(eventually([&] { return xdp_program_id("wan") != 0; })); });
  EXPECT_EQ(arrivals(), "host other");
  middle->space.run("ip link add late type veth peer name far");
  daemon->wait_until_ready();
  for (const char* place : {"/ports/0/mode", "/ports/1/mode"})
    EXPECT_EQ(daemon->status().string(place), "native");
  EXPECT_EQ(arrivals(), "host other");
}

TEST_F(Restart, TheNextStartTakesOverWithoutAGap) {
  start(rules("keep"));
  std::atomic<unsigned> sent = 0;
  std::map<int, unsigned> came;
  std::jthread sender([&](const std::stop_token& token) {
    for (; sent < 100'000 && !token.stop_requested(); ++sent) {
      send(kListed);
      send(kHost);
      // The next pair waits for this one, so that no ring can overflow.
      char text[16];
      for (int kind = 0; kind != kHost; ++came[kind]) {
        if (!is_readable(middle->sink.get(), kLongWait)) return;
        kind = std::stoi(std::string(text, recv(middle->sink.get(), text, sizeof text, 0)));
      }
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  });
  for (const int signal : {SIGKILL, SIGTERM, SIGKILL}) {
    const unsigned old_program = xdp_program_id("wan");
    const std::unique_ptr<Daemon> dying = std::move(daemon);
    dying->process().signal(signal);
    start(rules("keep"));
    EXPECT_THAT(xdp_program_id("wan"), AllOf(Not(0), Not(old_program)));
  }
  const unsigned so_far = sent;
  EXPECT_TRUE(eventually([&] { return sent > so_far + 10; })) << "`host` traffic was lost";
  sender = {};
  EXPECT_THAT(came, testing::ElementsAre(testing::Pair(kHost, sent.load())));

  // The last of the line puts back what the first one changed.
  stop(SIGKILL);
  start(rules("open"));
  expect_clean_exit(daemon->stop(SIGTERM));
  expect_nothing_left();
}

TEST_F(Restart, AReloadChangesOnExit) {
  start(rules("keep"));
  for (const char* choice : {"open", "closed"}) {
    EXPECT_THAT(daemon->weirctl({"apply", daemon->write_rules(rules(choice))}).out, HasSubstr("on_exit"));
    EXPECT_EQ(daemon->status().string("/on_exit"), choice);
    EXPECT_EQ(std::filesystem::is_empty(pins + "/weir"), choice == std::string("open"));
  }
  EXPECT_THAT(daemon->weirctl({"rules"}).out, HasSubstr("\non_exit: closed\n"));
  stop(SIGKILL);
  EXPECT_EQ(arrivals(), "host");
}

TEST_F(Restart, AnOffloadedFlowDoesNotKeepAClosedInterfaceOpen) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    start(rules("closed") + "early_drop: false\n");
    ASSERT_TRUE(eventually([&] {
      for (int i = 0; i < 100; ++i) send(kOther);
      arrivals();
      return daemon->stats().number("/xdp_flows/verdicts/pass/packets") != 0;
    }));
    stop(signal);
    arrivals();  // and with them, any that were late
    // After a kill, its lease must run out first.
    EXPECT_TRUE(signal == SIGKILL ? eventually([&] { return arrivals() == "host"; }) : arrivals() == "host");
  }
}

TEST_F(Restart, AStopDoesNotKeepWhatWasNotConfirmed) {
  start(rules("keep"));
  ASSERT_EQ(daemon->weirctl({"apply", daemon->write_rules(rules("closed")), "--confirm-within", "1h"}).status,
            0);
  stop(SIGTERM);
  EXPECT_EQ(arrivals(), "host other");
}

TEST_F(Restart, AStartThatFailsLeavesTheKeptProgram) {
  start(rules("closed", "mode: native"));
  stop(SIGTERM);
  EXPECT_THAT(refusal(rules("keep", "mode: generic")).err, HasSubstr("run `weir cleanup wan` first"));
  // The second port fails when the first has been taken over.
  right->space.run("ip link set eth0 mtu 9000");
  EXPECT_THAT(refusal(rules("open", "mode: auto}, {name: lan, iface: lan, mode: native")).err,
              HasSubstr("is demanded"));
  EXPECT_EQ(arrivals(), "host");
}

TEST_F(Restart, WithoutAPlaceForPinsTheProgramStaysAllTheSame) {
  ASSERT_EQ(umount2(pins.c_str(), MNT_DETACH), 0);
  for (const auto& [choice, expected] : {std::pair("closed", "host"), {"keep", "host other"}}) {
    start(rules(choice));
    stop(SIGTERM);
    EXPECT_EQ(arrivals(), expected);
  }
  EXPECT_THAT(weir({"cleanup"}).out, HasSubstr("removed the XDP program"));
  expect_nothing_left();
  start(rules("open"));
  EXPECT_THAT(daemon->weirctl({"apply", daemon->write_rules(rules("closed"))}).err,
              HasSubstr("only a restart"));
  EXPECT_EQ(daemon->status().string("/on_exit"), "open");
}

TEST_F(Restart, ChangesLastAsLongAsTheFilter) {
  const auto has_rule = [&] {
    return daemon->weirctl({"rules"}).out.find("name: late") != std::string::npos;
  };
  start(rules("keep"));
  const std::string stage = daemon->status().string("/stages/0/name");
  ASSERT_EQ(daemon->weirctl({"add", stage, "{name: late, match: {src_port: 7}, verdict: drop}", "--no-sync"})
                .status,
            0);
  daemon->stop(SIGKILL);
  start(rules("keep"));
  EXPECT_TRUE(has_rule());
  daemon->stop(SIGTERM);
  EXPECT_THAT(weir({"cleanup"}).out, HasSubstr("forgot the changes made at run time"));
  expect_nothing_left();
  start(rules("keep"));
  EXPECT_FALSE(has_rule());
}

TEST_F(Restart, CleanupAndASecondWeirLeaveARunningOneAlone) {
  start(rules("keep"));
  const std::string running = settings();
  Process cleanup(middle->space, {build_path("bin/weir"), "cleanup", "--json"});
  EXPECT_THAT(refusal(rules("open")).err,
              HasSubstr(fmt::format("another weir is running on it (pid {})", daemon->process().pid())));
  const Outcome outcome = cleanup.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(Json(outcome.out).string("/interfaces/0/problems/0"), HasSubstr("another weir is running"));
  EXPECT_EQ(settings(), running);
  EXPECT_FALSE(std::filesystem::is_empty(pins + "/weir"));
}

TEST_F(Restart, CleanupTakesOnlyWhatIsWeirs) {
  const UniqueFd other = attach_other_program("lan");
  middle->space.run("ip tuntap add weirpass7 mode tap");
  start(rules("keep") + "early_drop: false\n");
  freeze_while_busy();
  daemon->stop(SIGKILL);
  ASSERT_EQ(
      Process(middle->space, {"sh", "-c", "echo 77 > /sys/class/net/wan/gro_flush_timeout"}).wait().status,
      0);
  EXPECT_EQ(weir({"cleanup", "lan"}).out, "nothing to clean up\n");
  EXPECT_EQ(weir({"cleanup", "wann"}).status, 2);
  EXPECT_THAT(weir({"cleanup"}).out,
              AllOf(HasSubstr("restored rx-vlan-hw-parse"), HasSubstr("restored napi_defer_hard_irqs")));
  EXPECT_THAT(settings(), AllOf(HasSubstr("weirpass7"), testing::EndsWith("0\n77\n")));
  EXPECT_NE(xdp_program_id("lan"), 0);
}

TEST_F(Restart, InterruptsAreDeferredOnlyWhileTheWorkersAreBusy) {
  start(rules("hold") + "early_drop: false\n");
  EXPECT_FALSE(defers_interrupts());
  make_busy();
  EXPECT_TRUE(eventually([&] { return !defers_interrupts(); }));
  make_busy();
  stop(SIGKILL);
  start(rules("hold"));
  EXPECT_FALSE(defers_interrupts());
}

TEST_F(Restart, ARecordOfVersionOneIsStillUndone) {
  start(rules("open") + "early_drop: false\n");
  freeze_while_busy();
  stop(SIGKILL);
  for (const auto& file : std::filesystem::directory_iterator(middle->space.run_directory())) {
    if (file.is_regular_file())
      std::ofstream(file.path())
          << "weir interface record 1\noffload rx-vlan-hw-parse\nsysfs gro_flush_timeout\n";
  }
  EXPECT_THAT(weir({"cleanup"}).out,
              AllOf(HasSubstr("restored rx-vlan-hw-parse"), HasSubstr("restored gro_flush_timeout")));
}

TEST_F(Restart, ALaterReleasesRecordIsLeftAlone) {
  start(rules("open"));
  stop(SIGKILL);
  for (const auto& file : std::filesystem::directory_iterator(middle->space.run_directory())) {
    if (file.is_regular_file()) std::ofstream(file.path()) << "weir interface record 3\n";
  }
  EXPECT_THAT(Daemon(middle->space, rules("open")).process().wait().err, HasSubstr("later release"));
  EXPECT_THAT(weir({"cleanup"}).out, HasSubstr("later release"));
}

TEST_F(Restart, SurvivesFlapsAndLeavesNothingOfAVanishedInterface) {
  start(rules("keep"));
  for (const auto& [host, iface] : {std::pair(middle.get(), "wan"), {left.get(), "eth0"}}) {
    const size_t logged = daemon->process().err().size();
    for (const char* state : {"down", "up"}) {
      host->space.run(fmt::format("ip link set {} {}", iface, state));
      EXPECT_TRUE(eventually(
          [&] { return daemon->status().flag("/ports/0/link_up") == (state == std::string("up")); }));
      EXPECT_THAT(daemon->process().err().substr(logged), HasSubstr(std::string("the link is ") + state));
    }
    EXPECT_TRUE(ping(*left, middle->address));
  }
  stop(SIGKILL);
  middle->space.run("ip link delete wan");
  EXPECT_EQ(Json(weir({"cleanup", "--json"}).out).number("/dead_pins"), 1);
  EXPECT_TRUE(std::filesystem::is_empty(pins + "/weir"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(middle->space.run_directory()), {}), 1);
}

TEST_F(Restart, RunsWithOnlyTheDocumentedCapabilities) {
  const std::vector<std::string> least = split_words(
      "setpriv --no-new-privs --inh-caps=-all --bounding-set=-all,+net_admin,+net_raw,+sys_admin,+ipc_lock");
  // With so few, root cannot reach a build folder in another user's home.
  std::filesystem::copy_file(build_path("bin/weir"), files.path("weir"));
  for (const char* choice : {"keep", "open"}) {
    start(rules(choice), {.wrapper = least, .program = files.path("weir")});
    EXPECT_TRUE(ping(*left, middle->address));
    EXPECT_THAT(daemon->stop(SIGTERM).err, Not(HasSubstr("weir: warning")));
  }
  expect_nothing_left();
}

TEST_F(Restart, SystemdHearsOfReadinessReloadsAndAHungWorker) {
  const UniqueFd systemd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  files.path("notify").copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(bind(systemd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  const auto next = [&] {
    char text[2048];
    return is_readable(systemd.get(), kLongWait)
               ? std::string(text, recv(systemd.get(), text, sizeof text, 0))
               : "";
  };
  const auto next_news = [&] {
    std::string message;
    return eventually([&] {
      message = next();
      return message != "WATCHDOG=1";
    })
               ? message
               : "";
  };
  daemon = std::make_unique<Daemon>(
      middle->space, rules("open"),
      DaemonOptions{.wrapper = {"env", "NOTIFY_SOCKET=" + files.path("notify"), "WATCHDOG_USEC=400000"}});
  EXPECT_EQ(next(), "READY=1\nSTATUS=running");
  EXPECT_NE(xdp_program_id("wan"), 0);
  EXPECT_EQ(next(), "WATCHDOG=1");

  daemon->write_rules(rules("ajar"));
  daemon->process().signal(SIGHUP);
  EXPECT_THAT(next_news(), testing::StartsWith("RELOADING=1\nMONOTONIC_USEC="));
  EXPECT_THAT(next_news(), AllOf(testing::StartsWith("READY=1\nSTATUS=could not apply"),
                                 HasSubstr("`on_exit` cannot be 'ajar'")));

  // As a debugger stops one thread.
  const int worker = daemon->worker_threads().at(0);
  const auto freeze = [&] {
    return ptrace(PTRACE_SEIZE, worker, nullptr, nullptr) == 0 &&
           ptrace(PTRACE_INTERRUPT, worker, nullptr, nullptr) == 0 &&
           waitpid(worker, nullptr, __WALL) == worker;
  };
  ASSERT_TRUE(freeze());
  EXPECT_EQ(next_news(), "STATUS=a worker has stopped polling, on lcore 1");
  const Outcome status = daemon->weirctl({"status", "--json"});
  EXPECT_EQ(status.status, 1);
  EXPECT_THAT(status.out, HasSubstr(R"("hung_lcores":[1])"));
  EXPECT_THAT(daemon->weirctl({"status"}).out, HasSubstr("HUNG:"));
  EXPECT_FALSE(is_readable(systemd.get(), std::chrono::milliseconds(300)));
  ptrace(PTRACE_DETACH, worker, nullptr, nullptr);
  EXPECT_EQ(next(), "STATUS=running");
  EXPECT_EQ(next(), "WATCHDOG=1");

  ASSERT_TRUE(freeze());
  daemon->process().signal(SIGTERM);
  EXPECT_EQ(next_news(), "STOPPING=1");
  EXPECT_TRUE(eventually([&] { return waitpid(worker, nullptr, __WALL | WNOHANG) == worker; }));
  const Outcome end = daemon->process().wait();
  EXPECT_EQ(end.status, 1);
  EXPECT_THAT(end.err, AllOf(HasSubstr("lcore 1 is hung"), HasSubstr("lcore 1 polls again"),
                             HasSubstr("does not stop")));
}

TEST_F(Restart, DoctorsCommandsMendAnInterface) {
  if (!is_installed("bpftool")) GTEST_SKIP() << "bpftool is not installed";
  right->space.run("ethtool -L eth0 tx 1");
  middle->space.run("ethtool -L lan rx 1");
  const UniqueFd other = attach_other_program("lan");
  middle->space.run("ip link set lan down mtu 9000 name l;a'n");
  const std::string text = "version: 1\nports: [{name: lan, iface: \"l;a'n\"}]\n";
  const std::string file = files.write("rules.yaml", text);
  const std::string before = settings();
  // Only the port's commands are run: the host's would change the machine.
  const auto port_faults = [&](const Outcome& outcome) {
    const Json report(outcome.out);
    std::map<std::string, std::string> commands;
    for (size_t i = 0; i < report.size("/checks"); ++i) {
      const std::string at = fmt::format("/checks/{}/", i);
      const std::string check = report.string(at + "check");
      const bool of_port =
          std::set<std::string>{"interface", "driver", "channels", "mtu", "offloads", "xdp-program"}.contains(
              check);
      if (of_port && report.string(at + "level") != "ok") commands[check] = report.string(at + "command");
    }
    return commands;
  };
  const std::vector<std::string> doctor = {"doctor", file, "--lcores", "0-2", "--json"};
  const Outcome ill = weir(doctor);
  EXPECT_EQ(ill.status, 1);
  const Outcome unprivileged =
      weir({"doctor", file}, split_words("setpriv --bounding-set=-all,+dac_override"));
  EXPECT_THAT(unprivileged.out,
              AllOf(HasSubstr("lacks CAP_NET_ADMIN"), HasSubstr("mtu 3498"), HasSubstr("only root can see")));
  EXPECT_EQ(settings(), before);
  EXPECT_EQ(port_faults(ill).size(), 5) << ill.out;
  for (const auto& [check, command] : port_faults(ill))
    EXPECT_EQ(Process(middle->space, {"sh", "-c", command}).wait().status, 0) << command;
  ASSERT_TRUE(eventually([&] { return link_details("l;a'n").find("state UP") != std::string::npos; }));
  EXPECT_THAT(port_faults(weir(doctor)), testing::IsEmpty());
  start(text);
  EXPECT_THAT(weir({"doctor", file}).out,
              AllOf(HasSubstr("a weir is running on it"), HasSubstr("\nready; failures: 0")));
}

}  // namespace
}  // namespace weir::test
