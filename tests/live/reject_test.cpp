// The verdict `reject` against the kernel's own clients, which heed only an answer that is right in every
// field.
#include <netdb.h>

#include "tests/live/rig/lab.h"

namespace weir::test {
namespace {

class RejectLab : public Lab {
 protected:
  // The error with which a client on `left` fails.
  int error_of_client(const char* address, const char* port, int type) {
    const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = type};
    addrinfo* found = nullptr;
    if (getaddrinfo(address, port, &hints, &found) != 0) return EINVAL;
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> server(found, freeaddrinfo);
    const UniqueFd socket = left->space.socket(server->ai_family, type);
    const timeval patience{.tv_sec = kLongWait.count()};
    for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO})
      setsockopt(socket.get(), SOL_SOCKET, way, &patience, sizeof patience);
    char byte = 'x';
    const bool served = connect(socket.get(), server->ai_addr, server->ai_addrlen) == 0 &&
                        send(socket.get(), &byte, 1, 0) == 1 && recv(socket.get(), &byte, 1, 0) == 1;
    return served ? 0 : errno;
  }
};

TEST_F(RejectLab, RefusesRealClientsAtTheirFirstPacket) {
  left->space.set_sysctl("net/ipv6/conf/eth0/disable_ipv6", "0");
  middle->space.set_sysctl("net/ipv6/conf/wan/disable_ipv6", "0");
  left->space.run("ip address add 2001:db8::1/64 dev eth0 nodad");
  middle->space.run("ip address add 2001:db8::fe/64 dev wan nodad");
  start(R"(
ports: [{name: wan, iface: wan}]
host: [arp, nd]
stages:
  - name: edge
    rules:
      - {name: closed, match: {ip_proto: tcp, dst_port: {not: [80, 443]}}, verdict: reject}
      - {name: web, match: {ip_proto: tcp}, verdict: pass}
default: reject
)");
  for (const char* address : {"192.0.2.254", "2001:db8::fe"}) {
    EXPECT_EQ(error_of_client(address, "7000", SOCK_STREAM), ECONNREFUSED) << address;
    EXPECT_EQ(error_of_client(address, "9000", SOCK_DGRAM), ECONNREFUSED) << address;
  }
  expect_transfer(*left, *middle, 80, 100'000);

  // So the answers were weir's, and no client had to try twice. A worker counts each after it has sent it.
  ASSERT_TRUE(eventually([&] { return daemon->stats().number("/reject/port_unreachable") >= 2; }));
  const Json stats = daemon->stats();
  EXPECT_EQ(stats.number(stats.rule("closed") + "/packets"), 2);
  EXPECT_EQ(stats.number("/reject/tcp_reset"), 2);
  EXPECT_EQ(stats.number("/reject/port_unreachable"), 2);

  ASSERT_EQ(
      daemon->weirctl({"add", "edge", "{name: shut, match: {dst_port: {not: 443}}, verdict: reject}"}).status,
      0);
  EXPECT_THAT(daemon->weirctl({"rules"}).out, HasSubstr("match: {dst_port: {not: 443}}, verdict: reject}"));
  EXPECT_EQ(error_of_client("192.0.2.254", "80", SOCK_STREAM), ECONNREFUSED);
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/reject/tcp_reset") == 3; }));
}

}  // namespace
}  // namespace weir::test
