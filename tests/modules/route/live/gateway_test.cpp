// config/nat-firewall.yaml between real hosts. `left` is the upstream router, and stands for the Internet
// too.
//
//   left [192.0.2.1] --- [wan 192.0.2.254] middle [lan 10.0.0.1] --- [10.0.0.2] right --- [10.0.0.3] second
#include <arpa/inet.h>
#include <fmt/core.h>

#include <csignal>
#include <regex>

#include "tests/live/rig/lab.h"
#include "tests/support/paths.h"

namespace weir::test {
namespace {

using testing::ContainsRegex;

constexpr const char* kFar = "198.51.100.1";

class Gateway : public Lab {
 protected:
  void SetUp() override {
    Lab::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    second = std::make_unique<Host>();
    second->address = "10.0.0.3";
    right->address = "10.0.0.2";
    left->address = kFar;
    ip(*left, "link set lo up\naddress add 198.51.100.1/24 dev lo");
    left->space.set_sysctl("net/ipv4/conf/all/arp_ignore", "1");
    middle->space.set_sysctl("net/ipv4/ip_forward", "0");
    ip(*middle, "link set lo up\naddress add 10.0.0.1/24 dev lan\nroute add default via 192.0.2.1");
    ip(*right,
       fmt::format(
           "link add name switch up type bridge\naddress flush dev eth0\nlink set eth0 master switch\n"
           "link add name second up master switch type veth peer name eth0 netns {}\n"
           "address add 10.0.0.2/24 dev switch\nroute add default via 10.0.0.1",
           second->space.path()));
    ip(*second, "link set eth0 up\naddress add 10.0.0.3/24 dev eth0\nroute add default via 10.0.0.1");
    ASSERT_TRUE(ping(*second, "10.0.0.2"));
  }

  void ip(const Host& host, const std::string& commands) {
    host.space.run("ip -batch " + scratch.write("batch", commands + "\n"));
  }
  static std::string output(const Host& host, const std::string& command) {
    const Outcome outcome = Process(host.space, split_words(command)).wait();
    return outcome.out + outcome.err;
  }
  static std::string trace(const Host& from, const std::string& arguments) {
    return output(from, "busybox traceroute -n -q 1 -m 3 -w 15 " + arguments);
  }

  void start_example() {
    std::string rules = read_file(source_path("config/nat-firewall.yaml"));
    rules.replace(rules.find("iface: eth1"), 11, "iface: wan");
    rules.replace(rules.find("iface: eth2"), 11, "iface: lan");
    start(rules);
  }
  uint64_t figure(const std::string& place) { return daemon->stats().number(place); }

  static sockaddr_in at(const std::string& address, uint16_t port) {
    return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(address.c_str())}};
  }
  static UniqueFd bound(const Host& host, int type, uint16_t port = 0,
                        const std::string& address = "0.0.0.0") {
    UniqueFd socket = host.space.socket(AF_INET, type);
    const timeval patience{.tv_sec = kLongWait.count()};
    for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO})
      setsockopt(socket.get(), SOL_SOCKET, way, &patience, sizeof patience);
    const sockaddr_in own = at(address, port);
    EXPECT_EQ(bind(socket.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own), 0);
    return socket;
  }
  static void send_to(const UniqueFd& socket, const sockaddr_in& to, ByteView bytes = "weir") {
    EXPECT_EQ(sendto(socket.get(), bytes.data(), bytes.size(), 0, reinterpret_cast<const sockaddr*>(&to),
                     sizeof to),
              bytes.size());
  }
  struct Datagram {
    sockaddr_in from{};
    Bytes bytes = Bytes(8192, '\0');
  };
  static Datagram receive(const UniqueFd& socket) {
    Datagram got;
    socklen_t size = sizeof got.from;
    got.bytes.resize(std::max<ssize_t>(0, recvfrom(socket.get(), got.bytes.data(), got.bytes.size(), 0,
                                                   reinterpret_cast<sockaddr*>(&got.from), &size)));
    return got;
  }
  static std::string text_of(const sockaddr_in& address) {
    char text[INET_ADDRSTRLEN] = {};
    return inet_ntop(AF_INET, &address.sin_addr, text, sizeof text);
  }
  static std::string peer_of(const UniqueFd& socket) {
    sockaddr_in peer{};
    socklen_t size = sizeof peer;
    getpeername(socket.get(), reinterpret_cast<sockaddr*>(&peer), &size);
    return text_of(peer);
  }

  static void expect_both_ways(Connection connection) {
    expect_to_carry(connection, 200'000);
    std::swap(connection.sender, connection.receiver);
    expect_to_carry(connection, 200'000);
  }
  // A question and its answer, as DNS has them. Returns whom the server saw.
  std::string ask_by_udp(const Host& client) {
    const UniqueFd server = bound(*left, SOCK_DGRAM, 53, kFar);
    const UniqueFd asker = bound(client, SOCK_DGRAM);
    send_to(asker, at(kFar, 53));
    const Datagram question = receive(server);
    if (question.bytes.empty()) return "nobody";
    send_to(server, question.from, "answer");
    EXPECT_EQ(receive(asker).bytes, "answer");
    return text_of(question.from);
  }
  void narrow_the_wan() {
    ip(*middle, "link set wan mtu 1400");
    ip(*left, "link set eth0 mtu 1400");
  }

  ScratchDirectory scratch;
  std::unique_ptr<Host> second;
};

TEST_F(Gateway, TwoHostsUploadAndDownloadThroughANarrowWan) {
  narrow_the_wan();
  ip(*left, "route replace 192.0.2.0/24 dev eth0 advmss 1460");  // as a server far away would say
  start_example();
  uint16_t port = 7000;
  for (const Host* host : {right.get(), second.get()}) {
    Connection connection = connect_hosts(*host, *left, ++port);
    EXPECT_EQ(peer_of(connection.receiver), "192.0.2.254");
    expect_both_ways(std::move(connection));
  }
  EXPECT_THAT(output(*right, "ping -n -c 1 -w 15 -M do -s 1472 198.51.100.1"),
              ContainsRegex("From 10.0.0.1 .*Frag needed.*mtu = 1400"));
  EXPECT_THAT(output(*second, "ping -n -c 1 -w 15 -M dont -s 3000 198.51.100.1"),
              HasSubstr("3008 bytes from"));
}

TEST_F(Gateway, TwoHostsUploadAndDownloadThroughVxlan) {
  narrow_the_wan();
  ip(*left,
     "link add name far up type vxlan id 7 local 198.51.100.1 remote 192.0.2.254 dstport 4789 dev eth0\n"
     "address add 10.0.0.100/24 dev far");
  left->address = "10.0.0.100";
  left->space.run("ethtool -K far tx off");  // a veth would leave the inner checksums unfinished
  start(kBothPorts + R"(
host: [{in_port: wan, eth_type: arp}]
stages:
  - name: tunnel
    rules:
      - {match: {in_port: lan}, actions: [{push_vxlan: {vni: 7, src_ip: 192.0.2.254, dst_ip: 198.51.100.1}}], verdict: route}
      - {match: {ip_proto: udp, dst_port: vxlan}, actions: [pop_tunnel], verdict: {forward: lan}}
)");
  ip(*left, "route replace 10.0.0.0/24 dev far advmss 1460");
  expect_both_ways(connect_hosts(*right, *left, 7001));
  expect_both_ways(connect_hosts(*second, *left, 7002));
}

TEST_F(Gateway, TracerouteShowsTheHop) {
  start_example();
  for (const char* kind : {"", "-I "})
    EXPECT_THAT(trace(*second, kind + std::string(kFar)),
                ContainsRegex(" 1  10.0.0.1 .*\n 2  198.51.100.1 "));
}

TEST_F(Gateway, TrafficFollowsTheUpstreamsNewMacAddressWhetherItTellsOrNot) {
  for (const auto& [key, value] : {std::pair("base_reachable_time_ms", "200"),
                                   {"retrans_time_ms", "50"},
                                   {"delay_first_probe_time", "0"}})
    middle->space.set_sysctl(fmt::format("net/ipv4/neigh/wan/{}", key), value);
  start_example();
  const Connection connection = connect_hosts(*right, *left, 7000);
  expect_to_carry(connection, 1000);
  // With a permanent entry, it has no cause to send any ARP.
  ip(*left,
     "link set eth0 address 02:00:00:00:00:11\nneighbour replace 192.0.2.254 lladdr 02:00:00:00:00:fe dev "
     "eth0");
  expect_to_carry(connection, 100'000);

  middle->space.set_sysctl("net/ipv4/neigh/wan/base_reachable_time_ms", "600000");
  middle->space.set_sysctl("net/ipv4/neigh/wan/locktime", "0");
  left->space.set_sysctl("net/ipv4/conf/eth0/arp_notify", "1");
  ip(*left, "link set eth0 address 02:00:00:00:00:12");
  expect_to_carry(connection, 100'001);
  EXPECT_THAT(
      daemon->weirctl({"explain", "in_port=lan", "src_ip=10.0.0.2", "dst_ip=198.51.100.1", "ip_proto=udp"})
          .out,
      HasSubstr("route: to 192.0.2.1 on wan, at 02:00:00:00:00:12"));
}

TEST_F(Gateway, TheForwardedPortWorksFromOutsideAndInside) {
  start_example();
  const UniqueFd listener = bound(*right, SOCK_STREAM, 8080);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  for (const auto& [host, seen_as] :
       {std::pair(left.get(), "192.0.2.1"), {second.get(), "192.0.2.254"}, {right.get(), "192.0.2.254"}}) {
    UniqueFd client = bound(*host, SOCK_STREAM);
    const sockaddr_in web = at("192.0.2.254", 80);
    ASSERT_EQ(connect(client.get(), reinterpret_cast<const sockaddr*>(&web), sizeof web), 0) << host->address;
    UniqueFd served(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    EXPECT_EQ(peer_of(served), seen_as);
    expect_both_ways({std::move(client), std::move(served)});
  }
}

TEST_F(Gateway, ItsOwnTrafficAndDhcpWorkAndNatFollowsTheLease) {
  start_example();
  const auto serve_dhcp = [&](const Host& host, const std::string& iface, const std::string& address) {
    const std::string settings =
        fmt::format("start {0}\nend {0}\nmax_leases 1\ninterface {1}\nlease_file {2}\n", address, iface,
                    scratch.write(iface + ".leases", ""));
    return std::make_unique<Process>(
        host.space, split_words("busybox udhcpd -f -a 1 " + scratch.write(iface + ".conf", settings)));
  };
  const auto upstream = serve_dhcp(*left, "eth0", "192.0.2.77");
  const auto own = serve_dhcp(*middle, "lan", "10.0.0.77");
  const std::string client = "busybox udhcpc -f -q -n -t 15 -T 1 -s /bin/true -i ";
  EXPECT_THAT(output(*second, client + "eth0"), HasSubstr("lease of 10.0.0.77 obtained"));
  ip(*middle, "address flush dev wan");
  EXPECT_THAT(output(*middle, client + "wan"), HasSubstr("lease of 192.0.2.77 obtained"));
  ip(*middle, "address add 192.0.2.77/24 dev wan\nroute add default via 192.0.2.1");
  middle->address = "192.0.2.77";

  ASSERT_TRUE(ping(*right, kFar));
  EXPECT_EQ(ask_by_udp(*right), "192.0.2.77");
  EXPECT_EQ(ask_by_udp(*middle), "192.0.2.77");
  expect_both_ways(connect_hosts(*middle, *left, 7000));
  EXPECT_TRUE(ping(*middle, kFar));
  EXPECT_TRUE(ping(*second, "192.0.2.77"));
}

TEST_F(Gateway, FollowsIpRoute) {
  start_example();
  const auto answer = [&] { return output(*right, "ping -n -c 1 -w 1 198.51.100.1"); };
  for (const auto& [change, expected] :
       {std::pair("route add prohibit 198.51.100.0/24", "From 10.0.0.1 .*filtered"),
        {"route flush root 198.51.100.0/24\nroute delete default", "From 10.0.0.1 .*Net Unreachable"},
        {"route add 198.51.100.0/25 via 192.0.2.1", "bytes from 198.51.100.1"},
        {"link set wan down\nlink set wan up", "From 10.0.0.1 .*Net Unreachable"}}) {
    ip(*middle, change);
    const std::regex pattern(expected);
    EXPECT_TRUE(eventually([&] { return std::regex_search(answer(), pattern); }))
        << change << ": " << answer();
  }
}

TEST_F(Gateway, RoutesIpv6BehindItsFirewall) {
  const std::tuple<const Host*, const char*, const char*> links[] = {{left.get(), "eth0", "2001:db8:1::1"},
                                                                     {middle.get(), "wan", "2001:db8:1::fe"},
                                                                     {middle.get(), "lan", "2001:db8:2::1"},
                                                                     {second.get(), "eth0", "2001:db8:2::3"}};
  for (const auto& [host, iface, address] : links) {
    host->space.set_sysctl(fmt::format("net/ipv6/conf/{}/accept_dad", iface), "0");
    host->space.set_sysctl(fmt::format("net/ipv6/conf/{}/disable_ipv6", iface), "0");
    ip(*host, fmt::format("address add {}/64 dev {} nodad", address, iface));
  }
  ip(*left,
     "address add fe80::1/64 dev eth0 nodad\naddress add 2001:db8:9::1 dev eth0 nodad\n"
     "route add 2001:db8:2::/64 via 2001:db8:1::fe");
  ip(*middle, "route add ::/0 via fe80::1 dev wan");
  ip(*second, "route add ::/0 via 2001:db8:2::1");
  narrow_the_wan();
  start_example();
  EXPECT_THAT(output(*second, "ping -n -c 1 -w 15 2001:db8:9::1"), HasSubstr("ttl=63"));
  EXPECT_THAT(trace(*second, "2001:db8:9::1"), ContainsRegex(" 1  2001:db8:2::1 .*\n 2  2001:db8:9::1 "));
  EXPECT_THAT(output(*second, "ping -n -c 1 -w 15 -M do -s 1452 2001:db8:9::1"),
              ContainsRegex("From 2001:db8:2::1 .*mtu=1400"));
  EXPECT_THAT(output(*left, "ping -n -c 1 -w 1 2001:db8:2::3"), HasSubstr(" 0 received"));
}

TEST_F(Gateway, APacketWaitsForItsNeighbourAndOpensNothing) {
  narrow_the_wan();
  start_example();
  const UniqueFd server = bound(*left, SOCK_DGRAM, 53, kFar);
  const UniqueFd asker = bound(*right, SOCK_DGRAM, 5000);
  send_to(asker, at(kFar, 53), Bytes(3000, 'x'));
  const Datagram question = receive(server);
  EXPECT_EQ(question.bytes, Bytes(3000, 'x'));
  EXPECT_EQ(text_of(question.from), "192.0.2.254");
  EXPECT_TRUE(eventually([&] { return figure("/route/sent_late") != 0; }));

  // Had the kernel taken the packet for its own, the answer would go there.
  const UniqueFd own = bound(*middle, SOCK_DGRAM, ntohs(question.from.sin_port));
  send_to(server, question.from, "answer");
  EXPECT_EQ(receive(asker).bytes, "answer");
  EXPECT_FALSE(is_readable(own.get(), {}));
}

// These addresses are on left's loopback, for which it answers no ARP.
TEST_F(Gateway, AScanOfASilentSubnetIsBoundedAndDelaysNobodyElse) {
  ip(*left, "address add 198.18.0.1/16 dev lo\naddress add 192.0.2.9/24 dev eth0");
  ip(*middle, "route add 198.18.0.0/16 dev wan");
  middle->space.set_sysctl("net/ipv4/neigh/wan/retrans_time_ms", "50");
  start_example();
  EXPECT_THAT(output(*right, "ping -n -c 1 -w 15 198.18.0.1"),
              ContainsRegex("From 10.0.0.1 .*Host Unreachable"));

  middle->space.set_sysctl("net/ipv4/neigh/wan/retrans_time_ms", "1000");
  const UniqueFd scanner = bound(*right, SOCK_DGRAM);
  const auto asked_for = [&] {
    return std::ranges::count(middle->space.run("ip neighbour show dev wan nud incomplete"), '\n');
  };
  const uint64_t before = figure("/packets");
  for (unsigned n = 0; n < 1500; ++n) {
    send_to(scanner, at(fmt::format("198.18.{}.{}", 1 + n / 250, 1 + n % 250), 9));
    if (n % 100 == 99) static_cast<void>(eventually([&] { return figure("/packets") > before + n; }));
  }
  EXPECT_LE(asked_for(), 257);
  EXPECT_TRUE(ping(*second, "192.0.2.9"));
  EXPECT_TRUE(ping(*second, kFar));
  EXPECT_TRUE(eventually([&] { return figure("/route/given_up") > 256; }));
}

TEST_F(Gateway, WithoutWorkersItKeepsItsOwnTrafficAndLeaksNothing) {
  middle->space.set_sysctl("net/ipv4/ip_forward", "1");
  start_example();
  const UniqueFd inside = bound(*right, SOCK_DGRAM);
  const UniqueFd outside = bound(*left, SOCK_DGRAM, 5000, kFar);
  send_to(inside, at(kFar, 5000));
  send_to(outside, receive(outside).from);
  ASSERT_EQ(receive(inside).bytes, "weir");
  daemon->stop(SIGKILL);

  send_to(inside, at(kFar, 5000));
  send_to(bound(*second, SOCK_DGRAM), at(kFar, 5000));
  send_to(outside, at("192.0.2.254", kSinkPort));
  EXPECT_EQ(ask_by_udp(*middle), "192.0.2.254");
  expect_both_ways(connect_hosts(*middle, *left, 7000));
  EXPECT_FALSE(is_readable(outside.get(), {}));
  EXPECT_FALSE(is_readable(middle->sink.get(), {}));
}

TEST_F(Gateway, TheKernelGetsWhatGoesByAnotherInterface) {
  middle->space.set_sysctl("net/ipv4/ip_forward", "1");
  ip(*left, "route add 10.0.0.0/24 via 192.0.2.254");
  start("version: 1\nports: [{name: lan, iface: lan}]\ndefault: route\n");
  EXPECT_THAT(output(*right, "ping -n -c 1 -w 15 198.51.100.1"), HasSubstr("ttl=63"));
  EXPECT_NE(figure("/route/to_kernel"), 0);

  middle->space.set_sysctl("net/ipv4/ip_forward", "0");
  const UniqueFd tunnel_end = bound(*left, SOCK_DGRAM, 4789);
  const std::string wrap =
      "{name: wrap, match: {dst_port: 9}, verdict: route, "
      "actions: [{push_vxlan: {vni: 7, src_ip: 192.0.2.254, dst_ip: 198.51.100.1}}]}";
  ASSERT_EQ(daemon
                ->weirctl({"apply",
                           daemon->write_rules(
                               "version: 1\nports: [{name: lan, iface: lan}]\nstages: [{name: s, rules: [" +
                               wrap + "]}]\n")})
                .status,
            0);
  send_to(bound(*right, SOCK_DGRAM), at(kFar, 9), "wrapped");
  EXPECT_THAT(receive(tunnel_end).bytes, HasSubstr("wrapped"));
}

}  // namespace
}  // namespace weir::test
