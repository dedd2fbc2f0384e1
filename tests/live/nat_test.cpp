// config/nat-firewall.yaml between real hosts: `left` is outside, and `right` is 10.0.0.2.
#include <arpa/inet.h>

#include "tests/live/rig/lab.h"
#include "tests/support/paths.h"

namespace weir::test {
namespace {

class NatLab : public Lab {
 protected:
  static sockaddr_in at(const char* address, uint16_t port) {
    return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(address)}};
  }
  static UniqueFd patient_socket(const Host& host, int type) {
    UniqueFd socket = host.space.socket(AF_INET, type);
    const timeval patience{.tv_sec = kLongWait.count()};
    for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO})
      setsockopt(socket.get(), SOL_SOCKET, way, &patience, sizeof patience);
    return socket;
  }
  static int connect_to(const UniqueFd& socket, const sockaddr_in& address) {
    return connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  }
  static std::string peer_of(const UniqueFd& socket) {
    sockaddr_in peer{};
    socklen_t size = sizeof peer;
    getpeername(socket.get(), reinterpret_cast<sockaddr*>(&peer), &size);
    char text[INET_ADDRSTRLEN] = {};
    return inet_ntop(AF_INET, &peer.sin_addr, text, sizeof text);
  }
};

TEST_F(NatLab, CarriesTcpPingsAndErrorsBothWays) {
  middle->space.run("ip link set lan address 02:00:00:00:01:fe");
  middle->space.run("ip address add 10.0.0.1/24 dev lan");
  right->address = "10.0.0.2";
  for (const char* command : {"ip address flush dev eth0", "ip address add 10.0.0.2/24 dev eth0",
                              "ip route add 192.0.2.0/24 via 10.0.0.1"}) {
    right->space.run(command);
  }
  std::string rules = read_file(source_path("config/nat-firewall.yaml"));
  rules.replace(rules.find("iface: eth1"), 11, "iface: wan");
  rules.replace(rules.find("iface: eth2"), 11, "iface: lan");
  start(rules);

  const Connection outward = connect_hosts(*right, *left, 7000);
  EXPECT_EQ(peer_of(outward.receiver), "192.0.2.254");
  expect_to_carry(outward, 300'000);
  EXPECT_TRUE(ping(*right, left->address));

  const UniqueFd listener = patient_socket(*right, SOCK_STREAM);
  const sockaddr_in service = at("10.0.0.2", 8080);
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<const sockaddr*>(&service), sizeof service), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  UniqueFd client = patient_socket(*left, SOCK_STREAM);
  ASSERT_EQ(connect_to(client, at("192.0.2.254", 80)), 0);
  expect_to_carry({UniqueFd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)), std::move(client)},
                  300'000);

  // The kernel hands an ICMP error to the socket only if its checksum and its quote are right.
  const UniqueFd asker = patient_socket(*right, SOCK_DGRAM);
  ASSERT_EQ(connect_to(asker, at("192.0.2.1", 7001)), 0);
  Bytes large(4000, 'x');
  ASSERT_EQ(send(asker.get(), large.data(), large.size(), 0), large.size());
  EXPECT_EQ(recv(asker.get(), large.data(), 1, 0), -1);
  EXPECT_EQ(errno, ECONNREFUSED);

  Wire(left->space, "eth0").send(datagram(*middle, 5));
  EXPECT_TRUE(eventually([&] {
    const Json stats = daemon->stats();
    return stats.number(stats.rule("unasked") + "/packets") != 0;
  }));
  EXPECT_EQ(daemon->weirctl({"apply", daemon->write_rules(rules.replace(rules.find("1M"), 2, "2M"))}).status,
            0);
  expect_to_carry(outward, 100'000);
  EXPECT_THAT(daemon->weirctl({"conntrack", "list", "--port", "7000"}).out,
              testing::ContainsRegex("tcp +established +10.0.0.2:[0-9]+ > 192.0.2.1:7000 +192.0.2.254:"));
}

}  // namespace
}  // namespace weir::test
