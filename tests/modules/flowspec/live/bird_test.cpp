// The real `weir flowspec` behind the real BIRD, in network namespaces.
#include <arpa/inet.h>
#include <fmt/core.h>

#include <csignal>

#include "tests/live/rig/daemon.h"
#include "tests/modules/flowspec/rig/model.h"

namespace weir::test {
namespace {

class Bird {
 public:
  Bird(const Namespace& where, const std::string& config)
      : process_(where,
                 {"bird", "-f", "-c", files_.write("bird.conf", config), "-s", files_.path("control")}) {}

  std::string ask(const std::string& command) const {
    return run(split_words(fmt::format("birdc -s {} {}", files_.path("control"), command))).out;
  }
  void configure(const std::string& config) const {
    files_.write("bird.conf", config);
    ASSERT_THAT(ask("configure"), HasSubstr("Reconfigur"));
  }
  std::string log() const { return process_.err(); }

 private:
  ScratchDirectory files_;
  Process process_;
};

std::vector<std::string> receiver_command(const std::string& socket, const std::string& options) {
  return split_words(fmt::format("{} flowspec --listen 127.0.0.1:1179 --stage fs --control {} {}",
                                 build_path("bin/weir").string(), socket, options));
}

class WithBird : public testing::Test {
 protected:
  void SetUp() override {
    if (!Namespace::can_be_made() || !is_installed("bird")) GTEST_SKIP() << "this test needs root and bird2";
  }
};

std::string bird_with(const FlowspecModel& model) {
  std::string routes[2];
  for (const ModelRoute& route : model.routes()) routes[route.ipv6 ? 1 : 0] += route.for_bird();
  return R"(router id 127.0.0.1; log stderr all; flow4 table f4; flow6 table f6; protocol device {}
    protocol bgp weir { local 127.0.0.1 as 4200000001; neighbor 127.0.0.1 port 1179 as 4200000001; connect delay time 1;
                        flow4 { import none; export all; }; flow6 { import none; export all; }; })" +
         fmt::format("protocol static s4 {{ flow4;\n{} }}\nprotocol static s6 {{ flow6;\n{} }}\n", routes[0],
                     routes[1]);
}

TEST_F(WithBird, RandomRoutesAgreeWithTheRfc) {
  const ScratchDirectory scratch;
  const Namespace space;
  space.run("ip link set lo up");
  Served weir(scratch.path("control"));
  const Process receiver(
      space, receiver_command(scratch.path("control"), "--any-destination --redirect " + kModelRedirects));
  FlowspecModel model(2, true);
  model.add_routes(300);
  const Bird bird(space, bird_with(model));
  for (int round = 0; round < 2; ++round) {
    if (round != 0) {
      model.remove_routes(200);
      model.add_routes(200);
      bird.configure(bird_with(model));
    }
    ASSERT_TRUE(eventually([&] { return model.is_listed_by(weir); })) << receiver.err() << bird.log();
    model.compare(weir, 3000);
  }
}

std::string shipped_for_fleet(const std::string& name,
                              std::vector<std::pair<std::string, std::string>> changes) {
  std::string text = read_file(source_path("config/" + name));
  changes.emplace_back("log syslog", "log stderr");
  for (const auto& [from, to] : changes) text.replace(text.find(from), from.size(), to);
  return text;
}

// The shipped configurations. Each machine has the address 203.0.113.10, and its own link to the outside.
//
//   outside --- [wan] machine 10.0.1.1 --- reflector 10.0.0.1 --- 10.0.2.1 machine [wan] --- outside
class FlowspecFleet : public WithBird {
 protected:
  static constexpr uint64_t kWanMac = 0x020000000002;
  static constexpr uint16_t kServicePort = 9000;

  struct Machine {
    Namespace space, outside;
    UniqueFd service;
    std::optional<Wire> wire;
    std::optional<Daemon> weir;
    std::optional<Process> receiver;
    std::optional<Bird> bird;
    std::string address;

    void start_receiver(const std::string& options) {
      receiver.emplace(space, receiver_command(weir->runtime_path("control"), options));
    }
    void start_bird() {
      bird.reset();
      bird.emplace(space, shipped_for_fleet("bird-flowspec.conf",
                                            {{"10.0.1.1", address}, {"delay time 5", "delay time 1"}}));
    }
    Json routes() {
      return Json(weir->client().command("flowspec", {{"op", "list"}, {"format", "json"}}).output);
    }
    bool has(uint64_t in_force, uint64_t stale = 0) {
      const Json now = routes();
      return now.size("/stages") == 1 && now.number("/stages/0/in_force") == in_force &&
             now.number("/stages/0/stale") == stale;
    }

    void send(uint16_t from_port, const Bytes& payload, unsigned host = 1) const {
      wire->send(ethernet(ipv4(udp(from_port, kServicePort, payload),
                               {.src = fmt::format("192.0.2.{}", host), .dst = "203.0.113.10"}),
                          {.dst = kWanMac}));
    }
    bool lets_in(uint16_t from_port, size_t size = 500) {
      const auto drops = [&] { return weir->stats().number("/verdicts/drop/packets"); };
      const uint64_t before = drops();
      send(from_port, Bytes(size, 'p'));
      char first = 0;
      if (!eventually([&] { return recv(service.get(), &first, 1, MSG_DONTWAIT) == 1 || drops() != before; }))
        throw Error("a datagram was neither dropped nor delivered");
      return first != 0;
    }
  };

  void build(const std::string& more_rules = {}, const std::string& options = {}) {
    hub.emplace();
    hub->run("ip link set lo up");
    for (unsigned i = 0; i < 2; ++i) {
      Machine& machine = machines[i].emplace();
      machine.address = fmt::format("10.0.{}.1", i + 1);
      hub->run(
          fmt::format("ip link add m{} up type veth peer name inside netns {}", i, machine.space.path()));
      hub->run(fmt::format("ip address add 10.0.0.1 peer {} dev m{}", machine.address, i));
      machine.outside.run("ip link add eth0 up type veth peer name wan address 02:00:00:00:00:02 netns " +
                          machine.space.path());
      machine.outside.run("ip address add 192.0.2.1/24 dev eth0");
      for (const std::string& command :
           std::vector<std::string>{"link set lo up", "link set inside up", "link set wan up",
                                    "address add 203.0.113.10/24 dev wan", "route add 192.0.2.0/24 dev wan",
                                    "address add " + machine.address + " peer 10.0.0.1 dev inside"})
        machine.space.run("ip " + command);
      machine.service = machine.space.socket(AF_INET, SOCK_DGRAM);
      const sockaddr_in any{AF_INET, htons(kServicePort)};
      ASSERT_EQ(bind(machine.service.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any), 0);
      machine.wire.emplace(machine.outside, "eth0");
      machine.weir.emplace(
          machine.space,
          "version: 1\nports: [{name: wan, iface: wan}]\nstages: [{name: auto}, {name: fs}]\n" + more_rules);
    }
    reflector.emplace(*hub, shipped_for_fleet("bird-reflector.conf", {}));
    for (std::optional<Machine>& machine : machines) {
      machine->weir->wait_until_ready();
      machine->start_receiver(options);
      machine->start_bird();
    }
    for (std::optional<Machine>& machine : machines) {
      ASSERT_TRUE(eventually([&] {
        return machine->has(0) && machine->routes().flag("/stages/0/established");
      })) << logs();
      machine->weir->wait_for_early_drop();
    }
  }

  std::string logs() {
    return reflector->log() + machines[0]->bird->log() + machines[0]->receiver->err() +
           machines[1]->receiver->err();
  }

  std::optional<Namespace> hub;
  std::optional<Bird> reflector;
  std::optional<Machine> machines[2];
};

TEST_F(FlowspecFleet, ARouteDropsOnBothThroughRestartsUntilItIsWithdrawn) {
  ASSERT_NO_FATAL_FAILURE(build());
  for (std::optional<Machine>& machine : machines) EXPECT_TRUE(machine->lets_in(123));

  reflector->configure(shipped_for_fleet("bird-reflector.conf", {{"# route", "route"}}));
  for (std::optional<Machine>& machine : machines) {
    ASSERT_TRUE(eventually([&] { return machine->has(1); })) << logs();
    EXPECT_FALSE(machine->lets_in(123));
    EXPECT_TRUE(machine->lets_in(124));
    EXPECT_THAT(machine->weir->weirctl({"flowspec"}).out,
                testing::ContainsRegex(" 1 +542 +-  dst 203.0.113.10/32 proto udp sport 123 -> discard\n"));
    machine->weir->wait_for_early_drop();
    EXPECT_THAT(machine->weir->weirctl({"rules"}).out,
                testing::ContainsRegex("flowspec-203.0.113.10/32-.*; in XDP"));
  }

  // Each is killed.
  machines[0]->start_bird();
  machines[1]->receiver.reset();
  for (std::optional<Machine>& machine : machines)
    EXPECT_TRUE(eventually([&] { return machine->has(0, 1); }));
  machines[1]->start_receiver({});
  for (std::optional<Machine>& machine : machines) {
    EXPECT_TRUE(eventually([&] {
      EXPECT_FALSE(machine->lets_in(123));
      return machine->has(1);
    })) << logs();
  }

  reflector->configure(shipped_for_fleet("bird-reflector.conf", {}));
  for (std::optional<Machine>& machine : machines) {
    ASSERT_TRUE(eventually([&] { return machine->has(0); })) << logs();
    EXPECT_TRUE(machine->lets_in(123));
    machine->receiver->signal(SIGTERM);
    EXPECT_EQ(machine->receiver->wait().status, 0);
  }
}

TEST_F(FlowspecFleet, AnAttackOnOneIsFilteredOnTheOther) {
  ASSERT_NO_FATAL_FAILURE(
      build("detect: [{name: own, protect: [203.0.113.0/24], above: {pps: 2k}, mitigate: auto}]\n",
            "--announce --blackhole-above 2M --announce-for 1s"));
  Machine& attacked = *machines[0];
  Machine& other = *machines[1];
  EXPECT_TRUE(other.lets_in(123));
  {
    // Ordinary traffic, and after a second an NTP flood on top. Both end with the wait.
    const std::jthread traffic([&](const std::stop_token& stop) {
      std::mt19937 random(3);
      const auto start = std::chrono::steady_clock::now();
      for (auto now = start; !stop.stop_requested() && now < start + 3 * kLongWait;
           now = std::chrono::steady_clock::now()) {
        for (int i = 0; i < 5; ++i)
          attacked.send(20000 + random() % 20000, Bytes(20 + random() % 200, 'o'), 1 + random() % 200);
        for (int i = 0; i < 100 && now > start + std::chrono::seconds(1); ++i)
          attacked.send(123, Bytes(500, 'p'), 1 + random() % 200);
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
    });
    ASSERT_TRUE(eventually([&] { return !other.has(0); }))
        << attacked.weir->weirctl({"attacks"}).out << logs();
    EXPECT_FALSE(other.lets_in(123));
    EXPECT_TRUE(other.lets_in(30000, 100));
    EXPECT_TRUE(eventually([&] {
      return reflector->ask("show route all 203.0.113.10/32").find("(65535,666)") != std::string::npos;
    })) << logs();
    EXPECT_THAT(attacked.weir->weirctl({"flowspec"}).out,
                HasSubstr("announced: 203.0.113.10 -> blackhole\n"));
  }
  attacked.receiver.reset();
  ASSERT_TRUE(eventually([&] { return other.has(0); })) << logs();
  EXPECT_TRUE(other.lets_in(123));
}

}  // namespace
}  // namespace weir::test
