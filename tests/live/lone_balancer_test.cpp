// One load balancer, and how it follows and signals to its host.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "tests/live/rig/lab.h"
#include "tests/live/vip.h"

namespace weir::test {
namespace {

class LoneBalancer : public Lab {
 protected:
  void start_with(const std::string& service) {
    start(R"(version: 1
ports: [{name: wan, iface: wan}]
host: [arp]
balancer: {flows: 4096, linger: 1ms}
stages:
  - name: edge
    rules:
      - {name: vip, match: {dst_ip: 203.0.113.10}, actions: [{balance: web}], verdict: tx}
      - {name: wrapped, match: {dst_ip: 192.0.2.254, ip_proto: 4}, actions: [pop_tunnel], verdict: pass}
services:
  web: )" +
          service);
  }
  Layer to_vip(uint16_t port) const {
    return ipv4(udp(port, kSinkPort, "weir"), {.src = left->address, .dst = kBalancedVip});
  }
  Bytes from_left(const Layer& packet) const {
    return ethernet(packet, {.dst = middle->mac, .src = 0x0200000000ee});
  }
  bool comes_to_be(const std::string& place, const std::string& value) {
    return eventually([&] {
      const std::string json =
          daemon->client().command("service", {{"op", "list"}, {"format", "json"}}).output;
      return json.find(fmt::format(R"("{}":{})", place, value)) != std::string::npos;
    });
  }
};

TEST_F(LoneBalancer, TheNextHopFollowsTheNeighbourTable) {
  middle->space.run("ip route add 198.51.100.0/24 via 192.0.2.1");
  for (const char* const service : {"{encap: mac, backends: [192.0.2.1]}",
                                    "{source: 192.0.2.254, next_hop: route, backends: [198.51.100.1]}",
                                    "{source: 192.0.2.254, next_hop: 192.0.2.1, backends: [198.51.100.1]}"}) {
    middle->space.run("ip neighbour flush dev wan nud all");
    start_with(service);
    for (const std::string mac : {"01", "77"}) {
      if (mac == "77") middle->space.run("ip neighbour replace 192.0.2.1 dev wan lladdr 02:00:00:00:00:77");
      ASSERT_TRUE(comes_to_be("mac", "\"02:00:00:00:00:" + mac + '"')) << service;
      const Wire wire(left->space, "eth0");
      wire.send(from_left(to_vip(1)));
      EXPECT_EQ(wire.receive().value_or("").substr(0, 14), from_hex("0200000000" + mac + "0200000000fe0800"));
    }
    EXPECT_THAT(middle->space.run("ip neighbour show"), HasSubstr("PERMANENT"));
    expect_clean_exit(daemon->stop(SIGINT));
  }
}

TEST_F(LoneBalancer, OnABackendItKeepsItsOwnShareAndUnwraps) {
  middle->space.run("ip address add " + kBalancedVip + " dev lo");
  const UniqueFd server = middle->space.socket(AF_INET, SOCK_DGRAM);
  const sockaddr_in address = vip_port(kSinkPort);
  ASSERT_EQ(bind(server.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  start_with("{source: 192.0.2.254, backends: [192.0.2.254, 192.0.2.1]}");
  ASSERT_TRUE(comes_to_be("local", "true"));

  const Wire wire(left->space, "eth0");
  for (uint16_t port = 1; port <= 20; ++port) wire.send(from_left(to_vip(port)));
  const Json stats = stats_after(20);
  const uint64_t own = stats.number("/services/0/backends/1/packets");
  EXPECT_TRUE(own > 0 && own < 20);
  EXPECT_EQ(stats.number("/verdicts/tx/packets"), 20 - own);
  wire.send(
      from_left(ipv4({IPPROTO_IPIP, to_vip(99).bytes}, {.src = left->address, .dst = middle->address})));
  for (uint64_t n = 0; n <= own; ++n) {
    char payload[8];
    ASSERT_TRUE(is_readable(server.get(), kLongWait));
    EXPECT_EQ(recv(server.get(), payload, sizeof payload, 0), 4);
  }
}

TEST_F(LoneBalancer, ATcpCheckOverIpv6RisesAndFalls) {
  for (const char* const iface : {"default", "lo"})
    middle->space.set_sysctl(fmt::format("net/ipv6/conf/{}/disable_ipv6", iface), "0");
  middle->space.run("ip link set lo up");
  middle->space.run("ip address add 2001:db8::1 dev lo nodad");
  start_with(
      "{encap: mac, backends: ['2001:db8::1'], announce: '2001:db8:c::10', "
      "health: {type: tcp, port: 80, interval: 20ms, timeout: 5s, rise: 4, fall: 3}}");
  const auto is_announced = [&] {
    return middle->space.run("ip -6 route show table all").find("2001:db8:c::10 dev weir-vip table 211") !=
           std::string::npos;
  };
  ASSERT_TRUE(comes_to_be("state", R"("down")"));
  EXPECT_FALSE(is_announced());

  UniqueFd listener = middle->space.socket(AF_INET6, SOCK_STREAM | SOCK_NONBLOCK);
  const sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(80)};
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  ASSERT_EQ(listen(listener.get(), 4096), 0);
  ASSERT_TRUE(eventually(is_announced));
  unsigned checks = 0;
  while (checks < 4 && UniqueFd(accept(listener.get(), nullptr, nullptr))) ++checks;
  EXPECT_EQ(checks, 4);

  for (const std::string verb : {"withdraw", "announce"}) {
    EXPECT_EQ(daemon->weirctl({"service", verb}).status, 0);
    EXPECT_EQ(is_announced(), verb == "announce");
  }
  listener = UniqueFd();
  EXPECT_TRUE(eventually([&] { return !is_announced(); }));
}

TEST_F(LoneBalancer, MendsALostSignalAndWithdrawsWhenItsInterfaceIsGone) {
  start_with("{source: 192.0.2.254, backends: [192.0.2.1], announce: 203.0.113.10}");
  const auto is_announced = [&] {
    return middle->space.run("ip route show table all").find("203.0.113.10 dev weir-vip") !=
           std::string::npos;
  };
  for (const char* const mishap :
       {"ip route flush table 211", "ip link set weir-vip down", "ip link delete weir-vip"}) {
    ASSERT_TRUE(eventually(is_announced)) << "before " << mishap;
    middle->space.run(mishap);
  }
  ASSERT_TRUE(eventually(is_announced));
  middle->space.run("ip link delete wan");
  EXPECT_TRUE(eventually([&] { return !is_announced(); }));
}

TEST_F(LoneBalancer, SumsUpAFloodOfFailedChecks) {
  // They are the host's own addresses, where nothing listens.
  middle->space.run("ip link set lo up");
  middle->space.run("ip address add 10.9.0.1/22 dev lo");
  std::string backends;
  for (unsigned i = 0; i < 1000; ++i) backends += fmt::format("10.9.{}.{},", i / 250, i % 250 + 1);
  start_with("{source: 192.0.2.254, health: {type: tcp, port: 80}, backends: [" + backends + "]}");
  ASSERT_TRUE(eventually(
      [&] { return daemon->process().err().find("more changes of backends") != std::string::npos; }));
  EXPECT_LT(std::ranges::count(daemon->process().err(), '\n'), 500);
}

}  // namespace
}  // namespace weir::test
