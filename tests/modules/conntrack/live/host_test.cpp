// The daemon on a host whose own sockets share the address that it masquerades behind. `left` is outside.
#include <arpa/inet.h>
#include <fmt/core.h>

#include "tests/live/rig/lab.h"
#include "tests/modules/conntrack/gateway.h"

namespace weir::test {
namespace {

const std::string kSharingRules = kBothPorts + R"(host: [arp, nd]
default: drop
stages:
  - name: firewall
    rules:
      - {match: {in_port: lan, ip_proto: udp}, actions: [{snat: masquerade}, {set: {dst_mac: "02:00:00:00:00:01"}}], verdict: {forward: wan}}
      - {match: {ct_state: +est+dnat}, actions: [{set: {dst_mac: "02:00:00:00:00:02"}}], verdict: {forward: lan}}
      - {name: known, match: {ct_state: established}, verdict: pass}
      - {name: invalid, match: {ct_state: invalid}, verdict: drop}
)";

sockaddr_in socket_address(const std::string& address, uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(address.c_str())}};
}

class SharedAddress : public Lab {
 protected:
  void SetUp() override {
    Lab::SetUp();
    if (IsSkipped()) return;
    middle->space.run("ip address add 10.0.0.1/24 dev lan");
    for (const char* command : {"ip address flush dev eth0", "ip address add 10.0.0.2/24 dev eth0",
                                "ip route add 192.0.2.0/24 via 10.0.0.1"})
      right->space.run(command);
    // The frames leave the veth with their checksums filled in.
    for (const Host* host : {left.get(), right.get()}) host->space.run("ethtool -K eth0 tx off");
  }

  static UniqueFd socket_at(const Host& host, uint16_t port) {
    UniqueFd socket = host.space.socket(AF_INET, SOCK_DGRAM);
    const sockaddr_in own = socket_address("0.0.0.0", port);
    EXPECT_EQ(bind(socket.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own), 0);
    return socket;
  }

  // Asks left's sink, expects the answer, and returns the source that the question had there.
  std::string ask(const UniqueFd& socket, std::chrono::milliseconds patience = kLongWait) {
    sockaddr_in peer = socket_address(left->address, kSinkPort);
    socklen_t size = sizeof peer;
    char byte = 0;
    sendto(socket.get(), "?", 1, 0, reinterpret_cast<sockaddr*>(&peer), size);
    if (!is_readable(left->sink.get(), patience)) return "lost";
    recvfrom(left->sink.get(), &byte, 1, 0, reinterpret_cast<sockaddr*>(&peer), &size);
    sendto(left->sink.get(), "!", 1, 0, reinterpret_cast<sockaddr*>(&peer), size);
    if (!is_readable(socket.get(), patience)) return "unanswered";
    recv(socket.get(), &byte, 1, 0);
    char text[INET_ADDRSTRLEN] = {};
    return fmt::format("{}:{}", inet_ntop(AF_INET, &peer.sin_addr, text, sizeof text), ntohs(peer.sin_port));
  }
  static auto is_public_but_not(uint16_t port) {
    return AllOf(testing::StartsWith("192.0.2.254:"), Not(testing::EndsWith(fmt::format(":{}", port))));
  }
};

TEST_F(SharedAddress, NatAndTheHostKeepOffEachOthersPortsInEitherOrder) {
  const UniqueFd service = socket_at(*middle, 5000);
  start(kSharingRules);
  EXPECT_THAT(ask(socket_at(*right, 5000)), is_public_but_not(5000));
  EXPECT_THAT(ask(socket_at(*right, 40000)),
              is_public_but_not(40000));  // the kernel may pick that at any time
  EXPECT_EQ(ask(socket_at(*middle, 5001)), "192.0.2.254:5001");
  EXPECT_THAT(ask(socket_at(*right, 5001)), is_public_but_not(5001));

  const UniqueFd inside = socket_at(*right, 5002);
  EXPECT_EQ(ask(inside), "192.0.2.254:5002");
  const UniqueFd own = socket_at(*middle, 5002);
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_EQ(ask(own), "192.0.2.254:5002");
    EXPECT_THAT(ask(inside), is_public_but_not(5002));
  }
}

TEST_F(SharedAddress, MasqueradingFollowsTheLease) {
  start(kSharingRules);
  const UniqueFd inside = socket_at(*right, 5000);
  EXPECT_EQ(ask(inside), "192.0.2.254:5000");
  middle->space.run("ip address del 192.0.2.254/24 dev wan");
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/conntrack/connections") == 0; }));
  EXPECT_EQ(ask(inside, std::chrono::milliseconds(100)), "lost");
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/drops/no_nat_address/packets") == 1; }));
  middle->space.run("ip address add 192.0.2.77/24 dev wan");
  EXPECT_TRUE(eventually([&] { return ask(inside, std::chrono::seconds(1)) == "192.0.2.77:5000"; }));
}

// The host's table knows no scale for a connection that it has picked up, so its window is wide.
TEST_F(SharedAddress, OnlyTheHostsOwnPeerEndsAConnectionThatWasPickedUp) {
  const Connection connection = connect_hosts(*left, *middle, 80);
  start(kSharingRules);
  Wire wire(left->space, "eth0");
  ASSERT_EQ(::send(connection.receiver.get(), "x", 1, 0), 1);
  Bytes sent;
  while (!sent.ends_with("x") || sent[23] != IPPROTO_TCP) sent = wire.receive().value();
  const auto state = [&] { return daemon->weirctl({"conntrack", "list", "--port", "80"}).out; };
  ASSERT_TRUE(eventually([&] { return state().find("established") != std::string::npos; }));

  const auto inject = [&](uint16_t flags, uint32_t ahead) {
    const Numbers numbers{load_be32(sent.data() + 42) + ahead, load_be32(sent.data() + 38) + 1};
    wire.send(ethernet(
        ip_packet(left->address, middle->address, segment(load_be16(sent.data() + 36), 80, flags, numbers)),
        {.dst = middle->mac}));
  };
  for (const uint16_t flags : {+kRst, kFin | kAck}) {
    inject(flags, 500'000);
    EXPECT_THAT(state(), HasSubstr("established"));
  }
  inject(kRst, 0);
  EXPECT_TRUE(eventually([&] { return state().find("closed") != std::string::npos; }));
}

}  // namespace
}  // namespace weir::test
