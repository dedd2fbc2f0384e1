// `challenge_syn` against the kernel's own TCP, in a SYN flood, where weir sees only what goes to the server.
//
//   [inside] --- client ---+
//                forger ---+ switch ---[trunk]--- weir
//                server ---+
//
// The forged sources are the forger's own. It has no route, so it answers nothing.
#include <fmt/core.h>
#include <netdb.h>

#include <csignal>
#include <thread>

#include "tests/live/rig/lab.h"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

struct FloodSetting {
  const char* name;
  bool ipv6 = false;
  bool tagged = false;
  bool balanced = false;
  bool behind_nat = false;
};

// Does the work of the kernel's VLAN device, which not every kernel has.
class Trunk {
 public:
  Trunk(const Namespace& where, const std::string& plain, const std::string& tagged)
      : plain_(where, plain), tagged_(where, tagged) {}

 private:
  const Bytes tag_ = from_hex("81000064");
  Wire plain_, tagged_;
  std::jthread inward_{[this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (std::optional<Bytes> frame = plain_.receive(20ms)) tagged_.send(frame->insert(12, tag_));
    }
  }};
  std::jthread outward_{[this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::optional<Bytes> frame = tagged_.receive(20ms);
      if (frame && frame->substr(12, 4) == tag_) plain_.send(frame->erase(12, 4));
    }
  }};
};

class SynFlood : public testing::TestWithParam<FloodSetting> {
 protected:
  static constexpr unsigned kClients = 50;
  static constexpr uint64_t kWeirMac = 0x0200000000fe;
  static constexpr uint64_t kForgerMac = 0x020000000003;

  struct Hosts {
    Namespace inside, client, forger, server, middle, lan;
    std::optional<Trunk> trunk;
    std::optional<Daemon> weir;
  };

  static std::string by_family(const std::string& ipv4, const std::string& ipv6) {
    return GetParam().ipv6 ? ipv6 : ipv4;
  }
  static std::string service() { return by_family("203.0.113.10", "2001:db8:c::10"); }

  void SetUp() override {
    if (!Namespace::can_be_made() || !is_installed("nft"))
      GTEST_SKIP() << "this test needs root and nftables";
    hosts = std::make_unique<Hosts>();
    hosts->lan.run("ip link add switch up type bridge");
    plug_in(hosts->client, "client", "01");
    plug_in(hosts->server, "server", "02");
    plug_in(hosts->forger, "forger", "03");
    plug_in(hosts->middle, "weir", "fe");
    if (GetParam().tagged) {
      hosts->lan.run("ip link set weir nomaster");
      hosts->lan.run("ip link add plain up type veth peer name trunk");
      hosts->lan.run("ip link set trunk up master switch");
      hosts->trunk.emplace(hosts->lan, "plain", "weir");
    }
    give_addresses();
    if (GetParam().behind_nat) set_up_nat();
    ASSERT_TRUE(eventually([&] {
      const std::string ports = hosts->lan.run("bridge link show");
      return ports.find("disabled") == ports.npos &&
             hosts->lan.run("ip link show").find("NO-CARRIER") == ports.npos;
    }));
    Daemon& weir = hosts->weir.emplace(hosts->middle, rules());
    weir.wait_until_ready();
    weir.wait_for_early_drop();
  }

  void plug_in(const Namespace& host, const std::string& port, const std::string& mac_end) const {
    hosts->lan.run(
        fmt::format("ip link add {} up master switch type veth peer name eth0 netns {}", port, host.path()));
    host.run("ethtool -K eth0 tx off");
    host.run("ip link set lo up");
    host.run("ip link set eth0 up address 02:00:00:00:00:" + mac_end);
    for (const char* iface : {"all", "eth0"})
      host.set_sysctl(fmt::format("net/ipv4/conf/{}/rp_filter", iface), "0");
  }

  // The client sends by way of weir, and the server answers it directly.
  void give_addresses() const {
    const std::string clients = by_family("192.0.2.0/24", "2001:db8:1::/64");
    const std::string gateway = by_family("198.51.100.1", "fe80::1");
    const auto route = [&](const Namespace& from, const std::string& to, const std::string& mac_end) {
      from.run(fmt::format("ip neighbour add {} lladdr 02:00:00:00:00:{} dev eth0", gateway, mac_end));
      from.run(fmt::format("ip route add {} via {} dev eth0 onlink", to, gateway));
    };
    for (const Namespace* host : {&hosts->client, &hosts->server, &hosts->forger}) {
      for (const char* iface : {"lo", "eth0"})
        host->set_sysctl(fmt::format("net/ipv6/conf/{}/disable_ipv6", iface), GetParam().ipv6 ? "0" : "1");
    }
    hosts->client.run("ip route add local " + clients + " dev lo");
    hosts->forger.run("ip route add local " + by_family("198.18.0.0/16", "2001:db8:f::/64") + " dev lo");
    hosts->server.run("ip address add " + service() + " dev eth0" + by_family("", " nodad"));
    route(hosts->client, service(), "fe");
    route(hosts->server, clients, "01");
  }

  void set_up_nat() const {
    const Namespace& gateway = hosts->client;
    gateway.run("ip link add inside up type veth peer name eth0 netns " + hosts->inside.path());
    gateway.run("ip address add 10.0.0.254/24 dev inside");
    gateway.set_sysctl("net/ipv4/ip_forward", "1");
    gateway.run(
        "nft table ip t { chain p { type nat hook postrouting priority 100; snat ip prefix to 192.0.2.0/24; "
        "}; "
        "chain f { type filter hook forward priority 0; ct state invalid drop; }; }");
    hosts->inside.run("ip link set eth0 up");
    for (unsigned n = 1; n <= kClients; ++n)
      hosts->inside.run(fmt::format("ip address add 10.0.0.{}/24 dev eth0", n));
    hosts->inside.run("ip route add default via 10.0.0.254");
  }

  // The first rule runs in XDP, and must not get the resets that answer.
  static std::string rules() {
    return fmt::format(
        R"(version: 1
ports: [{{name: wan, iface: eth0}}]
services: {{web: {{encap: mac, backends: [{{address: 198.51.100.2, mac: 02:00:00:00:00:02}}]}}}}
stages:
  - name: flood
    rules:
      - {{name: resets, match: {{tcp_flags: +rst}}, verdict: drop}}
      - {{name: syn, match: {{tcp_flags: +syn-ack}}, actions: [{{challenge_syn: {{above: 0}}}}], verdict: next}}
  - name: clean
    rules: [{{name: on, match: {{dst_ip: "{}"}}, actions: [{}], verdict: tx}}]
default: drop
)",
        service(), GetParam().balanced ? "{balance: web}" : "swap_mac, {set: {dst_mac: 02:00:00:00:00:02}}");
  }

  // Bound to that address.
  static UniqueFd socket_at(const Namespace& host, const std::string& address, const char* port) {
    UniqueFd socket = host.socket(GetParam().ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM);
    const timeval patience{.tv_sec = kLongWait.count()};
    const int on = 1;
    for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO})
      setsockopt(socket.get(), SOL_SOCKET, way, &patience, sizeof patience);
    setsockopt(socket.get(), SOL_IP, IP_FREEBIND, &on, sizeof on);
    if (call_with(bind, socket, address, port) != 0) throw_errno("cannot bind to " + address);
    return socket;
  }
  static int call_with(int (*call)(int, const sockaddr*, socklen_t), const UniqueFd& socket,
                       const std::string& address, const char* port) {
    const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    addrinfo* found = nullptr;
    if (getaddrinfo(address.c_str(), port, &hints, &found) != 0) throw Error("bad address " + address);
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
    return call(socket.get(), found->ai_addr, found->ai_addrlen);
  }

  // Keeps a hundred SYNs under way, so that it is as fast as the machine allows and overflows no queue.
  void flood(const std::stop_token& stop) {
    constexpr unsigned kMost = 500'000;
    const Wire wire(hosts->forger, "eth0");
    const Bytes own_mac = big_endian(kForgerMac, 6);
    const auto await_challenge = [&] {
      while (const std::optional<Bytes> frame = wire.receive()) {
        if (frame->starts_with(own_mac)) return true;
      }
      return false;
    };
    for (unsigned sent = 0; challenges < sent || (!stop.stop_requested() && sent < kMost); ++challenges) {
      for (; !stop.stop_requested() && sent < std::min(challenges + 100, kMost); ++sent) {
        const Layer syn = tcp(1024 + (sent >> 16), 80);
        const std::string source = by_family(fmt::format("198.18.{}.{}", sent >> 8 & 0xff, sent & 0xff),
                                             fmt::format("2001:db8:f::{:x}", sent & 0xffff));
        wire.send(ethernet(GetParam().ipv6 ? ipv6(syn, {.src = source, .dst = service()})
                                           : ipv4(syn, {.src = source, .dst = service()}),
                           {.dst = kWeirMac, .src = kForgerMac}));
      }
      if (challenges == sent) return;
      ASSERT_TRUE(await_challenge());
    }
  }

  std::unique_ptr<Hosts> hosts;
  std::atomic<unsigned> challenges = 0;  // that the forger got
};

TEST_P(SynFlood, RealClientsGetInAndForgedOnesDoNot) {
  const UniqueFd listener = socket_at(hosts->server, service(), "80");
  ASSERT_EQ(listen(listener.get(), kClients), 0);
  hosts->server.run(
      "nft table inet t { chain c { type filter hook prerouting priority 0; ip saddr 198.18.0.0/16 counter; "
      "ip6 saddr 2001:db8:f::/64 counter; }; }");
  std::jthread forger([this](const std::stop_token& stop) { flood(stop); });
  ASSERT_TRUE(eventually([&] { return challenges > 1000; }));

  // Each has an address of its own, and so is challenged.
  const auto start = std::chrono::steady_clock::now();
  const unsigned challenges_before = challenges;
  std::chrono::duration<double, std::milli> slowest{};
  for (unsigned n = 1; n <= kClients; ++n) {
    const UniqueFd client =
        GetParam().behind_nat
            ? socket_at(hosts->inside, fmt::format("10.0.0.{}", n), "0")
            : socket_at(hosts->client, by_family("192.0.2.", "2001:db8:1::") + std::to_string(n), "0");
    const auto before = std::chrono::steady_clock::now();
    ASSERT_EQ(call_with(connect, client, service(), "80"), 0) << "client " << n << ", error " << errno;
    slowest = std::max<decltype(slowest)>(slowest, std::chrono::steady_clock::now() - before);

    // More than a window that is not scaled, of which a NAT could have learnt from the challenge.
    const UniqueFd served(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    const Bytes page(200'000, 'x');
    const std::jthread server([&] { send(served.get(), page.data(), page.size(), MSG_NOSIGNAL); });
    Bytes got(page.size(), 0);
    ASSERT_EQ(recv(client.get(), got.data(), got.size(), MSG_WAITALL), page.size()) << "client " << n;
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  fmt::print("the slowest of {} connections took {:.0f} ms, in {:.0f} forged SYNs a second\n", kClients,
             slowest.count(), (challenges - challenges_before) / taken.count());
  forger.request_stop();
  forger.join();

  // On a busy machine a client may send its SYN twice, and then answer twice.
  const Json stats = hosts->weir->stats();
  EXPECT_GE(stats.number("/challenge/answered"), kClients);
  EXPECT_GE(stats.number("/challenge/proven"), kClients);
  EXPECT_THAT(hosts->weir->weirctl({"rules"}).out, HasSubstr("verdict: drop}  # in XDP"));
  EXPECT_THAT(hosts->server.run("nft list ruleset"),
              AllOf(HasSubstr("198.18.0.0/16 counter packets 0 "), HasSubstr("f::/64 counter packets 0 ")));
  hosts->trunk.reset();
  EXPECT_THAT(hosts->weir->stop(SIGINT).out, HasSubstr(", 0 in flight"));
}

INSTANTIATE_TEST_SUITE_P(, SynFlood,
                         testing::Values(FloodSetting{.name = "Scrubber"},
                                         FloodSetting{.name = "TaggedIpv6", .ipv6 = true, .tagged = true},
                                         FloodSetting{.name = "Balancer", .balanced = true},
                                         FloodSetting{.name = "ClientsBehindNat", .behind_nat = true}),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace weir::test
