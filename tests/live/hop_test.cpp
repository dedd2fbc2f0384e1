// Sizes and fragments against the kernel's own path MTU discovery and reassembly.
#include <arpa/inet.h>
#include <fmt/core.h>
#include <netinet/tcp.h>

#include <random>

#include "tests/live/rig/lab.h"
#include "tests/support/fragments.h"
#include "weir/packet/address_text.h"

namespace weir::test {
namespace {

class HopLab : public Lab {
 protected:
  void SetUp() override {
    Lab::SetUp();
    if (IsSkipped()) return;
    for (const Host* host : {left.get(), right.get()}) {
      host->space.run("ethtool -K eth0 tx off");
      host->space.set_sysctl("net/ipv6/conf/eth0/disable_ipv6", "0");
      host->space.run(fmt::format("ip address add 2001:db8::{}/64 dev eth0 nodad", host->mac & 0xff));
    }
  }

  static Bytes next_datagram(const UniqueFd& socket) {
    Bytes bytes(65536, '\0');
    bytes.resize(std::max<ssize_t>(recv(socket.get(), bytes.data(), bytes.size(), 0), 0));
    return bytes;
  }

  void expect_datagram_without_df_to_arrive(size_t size) {
    const UniqueFd socket = left->space.socket(AF_INET, SOCK_DGRAM);
    const int never = IP_PMTUDISC_OMIT;
    ASSERT_EQ(setsockopt(socket.get(), IPPROTO_IP, IP_MTU_DISCOVER, &never, sizeof never), 0);
    sockaddr_in to{.sin_family = AF_INET, .sin_port = htons(kSinkPort)};
    inet_pton(AF_INET, right->address.c_str(), &to.sin_addr);
    const Bytes payload = counting_bytes(size);
    ASSERT_EQ(
        sendto(socket.get(), payload.data(), size, 0, reinterpret_cast<const sockaddr*>(&to), sizeof to),
        size);
    EXPECT_TRUE(next_datagram(right->sink) == payload);
  }

  void expect_left_to_learn(uint32_t mtu, uint16_t port) {
    expect_transfer(*left, *right, port, 1 << 20);
    EXPECT_THAT(left->space.run("ip route get 192.0.2.2"), HasSubstr(fmt::format("mtu {}", mtu)));
    EXPECT_TRUE(eventually([&] {
      return Process(left->space, split_words("ping -q -c 1 -W 1 -s 1452 2001:db8::2")).wait().status == 0;
    }));
    EXPECT_THAT(left->space.run("ip route get 2001:db8::2"), HasSubstr(fmt::format("mtu {}", mtu)));
  }
};

TEST_F(HopLab, SendersLearnAPortsMtuAndItsChanges) {
  // The narrow port would drop the answers to long pings before weir saw them.
  right->space.run("ip route add 2001:db8::1 dev eth0 mtu 1280");
  start(kBothPorts + kBridge);
  uint16_t port = 5001;
  for (const uint32_t mtu : {1400, 1300}) {
    middle->space.run(fmt::format("ip link set lan mtu {}", mtu));
    ASSERT_TRUE(eventually([&] { return daemon->status().number("/ports/1/mtu") == mtu; }));
    expect_datagram_without_df_to_arrive(5000);
    expect_left_to_learn(mtu, port++);
  }
  EXPECT_GE(daemon->stats().number("/icmp/too_big"), 4);
}

TEST_F(HopLab, ClampingSparesBothEndsTheErrors) {
  middle->space.run("ip link set lan mtu 1400");
  start(kBothPorts + R"(
stages:
  - name: edge
    rules:
      - {match: {in_port: wan}, actions: [clamp_mss], verdict: {forward: lan}}
      - {match: {in_port: lan}, actions: [clamp_mss], verdict: {forward: wan}})");
  expect_transfer(*left, *right, 5001, 1 << 20);
  expect_transfer(*right, *left, 5002, 1 << 20);
  EXPECT_EQ(daemon->stats().number("/icmp/too_big"), 0);
  EXPECT_GE(daemon->stats().number("/mss_clamped"), 4);
}

// `right` has the kernel's VXLAN device, over a link with room to spare.
TEST_F(HopLab, SendersLearnATunnelsMtu) {
  middle->space.run("ip link set lan mtu 1600");
  for (const char* command :
       {"link set eth0 mtu 1600", "address flush dev eth0", "address add 198.51.100.2/24 dev eth0",
        "neighbour add 198.51.100.1 lladdr 02:00:00:00:00:fd dev eth0",
        "link add tunnel mtu 1500 up type vxlan id 42 local 198.51.100.2 remote 198.51.100.1 dstport 4789",
        "address add 192.0.2.2/24 dev tunnel"})
    right->space.run(fmt::format("ip {}", command));
  right->space.set_sysctl("net/ipv6/conf/tunnel/disable_ipv6", "0");
  right->space.run("ip address add 2001:db8::2/64 dev tunnel nodad");
  start(kBothPorts + fmt::format(R"(
stages:
  - name: edge
    rules:
      - {{match: {{in_port: lan, dst_port: vxlan}}, actions: [pop_tunnel], verdict: {{forward: wan}}}}
      - match: {{in_port: wan}}
        actions: [{{push_vxlan: {{vni: 42, mtu: 1500, src_ip: 198.51.100.1, dst_ip: 198.51.100.2, dst_mac: '{}'}}}}]
        verdict: {{forward: lan}}
default: drop)",
                                 print_mac(right->mac)));
  expect_datagram_without_df_to_arrive(5000);
  expect_left_to_learn(1450, 5001);
}

TEST_F(HopLab, ShuffledFragmentsFromTwoQueuesReachTheKernelWhole) {
  const UniqueFd sink6 = right->space.socket(AF_INET6, SOCK_DGRAM);
  sockaddr_in6 own{.sin6_family = AF_INET6, .sin6_port = htons(kSinkPort)};
  inet_pton(AF_INET6, "2001:db8::2", &own.sin6_addr);
  ASSERT_EQ(bind(sink6.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own), 0);
  start(kBothPorts + R"(
fragments: {hold: 30s}
stages:
  - name: edge
    rules:
      - {match: {in_port: wan, src_port: 1, dst_mac: "02:00:00:00:00:fe"}, verdict: pass}
      - {match: {in_port: wan, src_port: 1}, verdict: {forward: lan}}
default: drop)",
        {.lcores = 3});
  const Wire in(left->space, "eth0");
  std::mt19937 random(3);
  for (uint32_t id = 0; id < 60; id += 2) {
    const bool is_ipv6 = id % 3 == 0;
    const Host& to = id % 3 == 1 ? *middle : *right;
    const Bytes payload = counting_bytes(2000 + random() % 6000, id);
    std::vector<Bytes> frames;
    for (const uint16_t port : {1, 2}) {
      const Bytes whole =
          is_ipv6 ? ethernet(ipv6(udp(port, kSinkPort, payload))) : datagram(to, port, payload);
      for (const Bytes& fragment : fragments_of(whole, id + port, 1232)) frames.push_back(fragment);
    }
    std::ranges::shuffle(frames, random);
    for (const Bytes& frame : frames) in.send(frame);
    const UniqueFd& sink = is_ipv6 ? sink6 : to.sink;
    ASSERT_TRUE(is_readable(sink.get(), kLongWait)) << id;
    ASSERT_TRUE(next_datagram(sink) == payload) << id;
  }
  // No fragment of a forbidden datagram waits there.
  EXPECT_THAT(right->space.run("cat /proc/net/sockstat /proc/net/sockstat6"),
              AllOf(HasSubstr("FRAG: inuse 0"), HasSubstr("FRAG6: inuse 0")));
  EXPECT_GT(daemon->stats().number("/fragments/held"), 0);
}

TEST_F(HopLab, ALoneFragmentLeavesThoughNothingElseComes) {
  start(kBothPorts + R"(
fragments: {hold: 100ms}
stages: [{name: edge, ports: [wan], rules: [{match: {dst_port: 1}, verdict: drop}, {match: {ip_proto: udp}, verdict: {forward: lan}}]}]
default: drop)");
  const Wire out(right->space, "eth0");
  const Bytes lone = fragment_of(datagram(*right, 1, counting_bytes(200)), 1, 64, 64);
  Wire(left->space, "eth0").send(lone);
  EXPECT_EQ(out.receive(), lone);
  EXPECT_EQ(daemon->stats().number("/fragments/timed_out"), 1);
}

}  // namespace
}  // namespace weir::test
