// A lab in which weir is stopped and started again, with a place for its pins.
#pragma once

#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>

#include <csignal>
#include <set>

#include "tests/live/rig/lab.h"
#include "tests/support/paths.h"

namespace weir::test {

class Restart : public Lab {
 protected:
  // The source ports of `host` traffic, of a listed source, and of the rest.
  static constexpr uint16_t kHost = 22, kListed = 666, kOther = 1;

  // The pins go with this thread's mount namespace, even if the test is killed.
  void SetUp() override {
    Lab::SetUp();
    if (IsSkipped()) return;
    pins = middle->space.run_directory() + "bpf";
    std::filesystem::create_directory(pins);
    ASSERT_EQ(unshare(CLONE_NEWNS), 0);
    ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), 0);
    ASSERT_EQ(mount("bpf", pins.c_str(), "bpf", 0, nullptr), 0);
    left->space.run("ip address add 192.0.2.11/24 dev eth0");
    wire.emplace(left->space, "eth0");
    at_first = settings();
  }
  void TearDown() override {
    Lab::TearDown();
    umount2(pins.c_str(), MNT_DETACH);
  }

  std::string rules(std::string_view on_exit, std::string_view port_keys = "") const {
    return fmt::format(R"(version: 1
ports: [{{name: wan, iface: wan, {}}}]
host: [arp, {{ip_proto: udp, src_port: 22}}]
on_exit: {}
sets: {{bad: {{file: {}}}}}
stages: [{{name: edge, rules: [{{name: listed, match: {{src_ip: {{set: bad}}}}, verdict: drop}}]}}]
)",
                       port_keys, on_exit, files.write("feed.txt", "192.0.2.11\n"));
  }

  void send(uint16_t kind) const {
    wire->send(ethernet(ipv4(udp(kind, kSinkPort, std::to_string(kind)),
                             {.src = kind == kListed ? "192.0.2.11" : left->address, .dst = middle->address}),
                        {.dst = middle->mac, .src = left->mac}));
  }

  // Sends one of each kind, and says which reach the middle host's own socket.
  std::string arrivals() const {
    for (const uint16_t kind : {kListed, kOther, kHost}) send(kind);
    std::set<int> kinds;
    char text[16];
    while (is_readable(middle->sink.get(), kinds.contains(kHost) ? std::chrono::milliseconds(30) : kLongWait))
      kinds.insert(std::stoi(std::string(text, recv(middle->sink.get(), text, sizeof text, 0))));
    return fmt::format("{}{}{}", kinds.contains(kHost) ? "host" : "", kinds.contains(kOther) ? " other" : "",
                       kinds.contains(kListed) ? " listed" : "");
  }

  bool defers_interrupts() { return settings().ends_with("2\n200000\n"); }

  // For rules that leave listed sources to the workers.
  void make_busy() {
    ASSERT_TRUE(eventually([&] {
      for (int i = 0; i < 5000; ++i) send(kListed);
      return defers_interrupts();
    }));
  }

  // So that it cannot restore the settings itself before it is killed.
  void freeze_while_busy() {
    ASSERT_TRUE(eventually([&] {
      daemon->process().signal(SIGCONT);
      make_busy();
      daemon->process().signal(SIGSTOP);
      return defers_interrupts();
    }));
  }

  // Until the kernel has closed its sockets, a dead weir still takes packets.
  void stop(int signal) {
    daemon->stop(signal);
    ASSERT_TRUE(eventually([&] { return settings().find("weirpass") == std::string::npos; }));
  }

  Outcome weir(std::vector<std::string> words, std::vector<std::string> wrapper = {}) const {
    wrapper.push_back(build_path("bin/weir"));
    wrapper.insert(wrapper.end(), words.begin(), words.end());
    return Process(middle->space, wrapper).wait();
  }

  void expect_nothing_left() {
    EXPECT_TRUE(eventually([&] { return settings() == at_first; })) << settings();
    for (const auto& file : std::filesystem::recursive_directory_iterator(middle->space.run_directory()))
      EXPECT_THAT(file.path().filename(), Not(testing::ContainsRegex("^(link|interface|changes|kept)-")));
  }

  void make_wan_anew(const std::function<void()>& while_down) {
    for (Host* host : {left.get(), middle.get()}) host->sink = UniqueFd();
    wire.reset();
    middle->space.run("ip link delete wan");
    cable("wan", *left, "eth0");
    while_down();
    give_address(*middle, "wan");
    give_address(*left, "eth0");
    left->space.run("ip address add 192.0.2.11/24 dev eth0");
    wire.emplace(left->space, "eth0");
  }

  // Starts a weir whose second port has no interface yet.
  void start_waiting(std::string_view on_exit, DaemonOptions options = {}) {
    options.own = {"--wait", "--state", files.path("state")};
    std::string text = rules(on_exit);
    text.insert(text.find("]\nhost"), ", {name: late, iface: late}");
    daemon = std::make_unique<Daemon>(middle->space, text, options);
    ASSERT_TRUE(eventually([&] { return daemon->process().err().find("waiting for") != std::string::npos; }))
        << daemon->process().err();
  }

  // Runs the unit's last command as systemd would during a job of this type.
  void end_service(const std::string& job) const {
    const std::string systemctl = files.write("systemctl", "#!/bin/sh\necho '" + job + "'\n");
    std::filesystem::permissions(systemctl, std::filesystem::perms::owner_all);
    const char* const script =
        R"sh(eval "$(sed -n "s/^ExecStopPost=-//; s#@bin@#$1#p" "$0" | grep list-jobs)")sh";
    const Outcome outcome =
        Process(middle->space, {"env", "PATH=" + files.path("") + ":/usr/bin:/bin", "sh", "-c", script,
                                source_path("packaging/weir.service.in"), build_path("bin")})
            .wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }

  ScratchDirectory files;
  std::string pins, at_first;
  std::optional<Wire> wire;
};

}  // namespace weir::test
