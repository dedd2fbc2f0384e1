#include <fmt/core.h>

#include <csignal>

#include "tests/live/rig/lab.h"
#include "weir/packet/address_text.h"

namespace weir::test {
namespace {

class Switching : public Lab {};

// `left` has the kernel's VXLAN device, and `right` is the plain host behind weir.
TEST_F(Switching, TcpCrossesToTheKernelsVxlanDevice) {
  left->space.set_sysctl("net/ipv6/conf/eth0/disable_ipv6", "0");
  left->space.run("ip address add fd00::1/64 dev eth0 nodad");
  left->space.run("ip address add 198.51.100.1/24 dev eth0");
  left->space.run("ip address del 192.0.2.1/24 dev eth0");
  right->space.run("ip link set eth0 mtu 1400");
  uint16_t port = 5001;
  for (const auto& [kernel, weir] : {std::pair("198.51.100.1", "198.51.100.2"), {"fd00::1", "fd00::2"}}) {
    left->space.run(fmt::format("ip neighbour add {} lladdr {} dev eth0", weir, print_mac(middle->mac)));
    left->space.run(fmt::format(
        "ip link add tunnel address {} mtu 1400 up type vxlan id 42 local {} remote {} dstport 4789",
        print_mac(left->mac), kernel, weir));
    left->space.run("ip address add 192.0.2.1/24 dev tunnel");
    start(kBothPorts + fmt::format(R"(
stages:
  - name: outer
    rules:
      - {{name: unwrap, match: {{in_port: wan, dst_ip: '{1}', dst_port: vxlan}}, actions: [pop_tunnel], verdict: next}}
      - name: wrap
        match: {{in_port: lan}}
        actions: [{{push_vxlan: {{vni: 42, src_ip: '{1}', dst_ip: '{0}', src_mac: '{2}', dst_mac: '{3}'}}}}]
        verdict: {{forward: wan}}
  - {{name: inner, rules: [{{match: {{enc_key_id: 42}}, verdict: {{forward: lan}}}}]}}
default: drop)",
                                   kernel, weir, print_mac(middle->mac), print_mac(left->mac)));
    expect_transfer(*left, *right, port++, 1 << 20);
    expect_transfer(*right, *left, port++, 1 << 20);
    expect_clean_exit(daemon->stop(SIGINT));
    daemon.reset();
    left->space.run("ip link del tunnel");
  }
}

TEST_F(Switching, CopiesLeaveAndAFrameThatOutgrowsTheMtuIsCounted) {
  start(kBothPorts + R"(
stages:
  - name: edge
    rules:
      - {match: {src_port: 1}, actions: [{mirror: wan}, {push_vlan: 7}], verdict: {forward: [lan, lan]}}
      - {match: {src_port: 2}, actions: [{push_gre: {src_ip: 192.0.2.254, dst_ip: 192.0.2.2}}], verdict: {forward: lan}}
default: drop)");
  const Wire at_left(left->space, "eth0");
  const Wire at_right(right->space, "eth0");
  at_left.send(ethernet(ipv4(udp(2, kSinkPort, Bytes(1460, 'x')), {.fragment = 0x4000})));
  EXPECT_EQ(at_left.receive().value_or("").size(), 14 + 576);  // the ICMP error
  at_left.send(datagram(*right, 1));
  EXPECT_EQ(at_left.receive(), datagram(*right, 1));
  for (int copy = 0; copy < 2; ++copy) EXPECT_EQ(at_right.receive(), datagram(*right, 1, "weir", {7}));
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/ports/1/losses/tx_too_big") == 1; }));
  EXPECT_EQ(daemon->stats().number("/copies/packets"), 2);
}

}  // namespace
}  // namespace weir::test
