// weir's tunnels and its balancer against the kernel's own tunnel devices.
#include <arpa/inet.h>
#include <fmt/core.h>

#include <csignal>

#include "tests/live/rig/lab.h"
#include "tests/support/paths.h"
#include "weir/packet/address_text.h"

namespace weir::test {
namespace {

void allow_ipv6(const Host& host) { host.space.set_sysctl("net/ipv6/conf/all/disable_ipv6", "0"); }

struct KernelTunnel {
  std::string device;  // for `ip link add`; {} is the far end
  std::string action;  // with its own keys, and unclosed
  bool ipv6;
  bool carries_frames;
};
void PrintTo(const KernelTunnel& tunnel, std::ostream* out) { *out << tunnel.device; }

class Tunnels : public Lab, public testing::WithParamInterface<KernelTunnel> {};

// `left` has the kernel's device, and `right` is the plain host behind weir.
TEST_P(Tunnels, TcpCrossesToTheKernelsDevice) {
  const KernelTunnel& tunnel = GetParam();
  const std::string kernel = tunnel.ipv6 ? "fd00::1" : "198.51.100.1";
  const std::string weir = tunnel.ipv6 ? "fd00::2" : "198.51.100.2";
  if (tunnel.ipv6) allow_ipv6(*left), allow_ipv6(*middle);
  const char* const length = tunnel.ipv6 ? "/64 nodad" : "/24";
  left->space.run("ip address del 192.0.2.1/24 dev eth0");
  left->space.run(fmt::format("ip address add {}{} dev eth0", kernel, length));
  middle->space.run(fmt::format("ip address add {}{} dev wan", weir, length));
  left->space.run(fmt::format("ip neighbour add {} lladdr {} dev eth0", weir, print_mac(middle->mac)));
  left->space.run(fmt::format("ip link add tunnel mtu 1400 up type {} remote {}", tunnel.device, weir));
  left->space.run("ip address add 192.0.2.1/24 dev tunnel");
  right->space.run("ip link set eth0 mtu 1400");
  if (!tunnel.carries_frames)
    right->space.run("ip neighbour add 192.0.2.1 dev eth0 lladdr " + print_mac(left->mac));
  start(kBothPorts +
        fmt::format(R"(
stages:
  - name: outer
    rules:
      - {{match: {{in_port: wan, dst_ip: '{1}'}}, actions: [pop_tunnel{5}], verdict: {{forward: lan}}}}
      - match: {{in_port: lan}}
        actions: [{{{4} src_ip: '{1}', dst_ip: '{0}', src_mac: '{2}', dst_mac: '{3}'}}}}]
        verdict: {{forward: wan}}
default: drop)",
                    kernel, weir, print_mac(middle->mac), print_mac(left->mac), tunnel.action,
                    tunnel.carries_frames ? "" : ", {set: {dst_mac: " + print_mac(right->mac) + "}}"));
  expect_transfer(*left, *right, 5001, 300'000);
  expect_transfer(*right, *left, 5002, 300'000);
}

INSTANTIATE_TEST_SUITE_P(Kernel, Tunnels,
                         testing::Values(KernelTunnel{"ipip", "push_ipip: {", false, false},
                                         KernelTunnel{"ip6tnl mode any encaplimit none local fd00::1",
                                                      "push_ipip: {", true, false},
                                         KernelTunnel{"gre key 7", "push_gre: {payload: ip, key: 7,", false,
                                                      false},
                                         KernelTunnel{"gretap ocsum", "push_gre: {", false, true},
                                         KernelTunnel{"geneve id 42", "push_geneve: {vni: 42,", false, true},
                                         KernelTunnel{"geneve id 42", "push_geneve: {vni: 42,", true, true}));

struct Backend {
  std::string encap;
  bool ipv6_outside;
  bool ipv6_inside;
  std::vector<std::string> commands;  // as docs/reference/balancer.md gives them
};
void PrintTo(const Backend& backend, std::ostream* out) {
  *out << backend.encap << ": " << backend.commands[0];
}

class Backends : public Lab, public testing::WithParamInterface<Backend> {};

TEST_P(Backends, OneThatIsSetUpByTheGuideGetsItsPackets) {
  const Backend& backend = GetParam();
  const std::string guide = read_file(source_path("docs/reference/balancer.md"));
  for (const Host* host : {left.get(), middle.get(), right.get()}) allow_ipv6(*host);
  left->space.run("ip address add 2001:db8::1/64 dev eth0 nodad");
  right->space.run("ip address add 2001:db8::2/64 dev eth0 nodad");
  right->space.run("ip link set lo up");
  right->space.run("ip address add 2001:db8:c::10 dev lo");
  for (const std::string command : {"ip address add 203.0.113.10/32 dev lo"}) {
    EXPECT_THAT(guide, HasSubstr(command));
    right->space.run(command);
  }
  for (const std::string& command : backend.commands) {
    EXPECT_THAT(guide, HasSubstr(command));
    right->space.run(command);
  }
  const UniqueFd server = right->space.socket(AF_INET6, SOCK_DGRAM);
  const sockaddr_in6 any{.sin6_family = AF_INET6, .sin6_port = htons(443)};
  ASSERT_EQ(bind(server.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any), 0);

  start(kBothPorts + fmt::format(R"(
balancer: {{linger: 1ms}}
services:
  web: {{encap: {}, source: [192.0.2.254, '2001:db8::fe'], next_hop: '{}', backends: ['{}']}}
stages: [{{name: edge, rules: [{{match: {{dst_port: 443}}, actions: [{{balance: web}}], verdict: {{forward: lan}}}}]}}]
default: drop)",
                                 backend.encap, print_mac(right->mac),
                                 backend.ipv6_outside ? "2001:db8::2" : right->address));
  const Layer request = udp(1234, 443, "weir");
  Wire(left->space, "eth0")
      .send(ethernet(backend.ipv6_inside ? ipv6(request, {.dst = "2001:db8:c::10"})
                                         : ipv4(request, {.src = left->address, .dst = "203.0.113.10"}),
                     {.dst = middle->mac, .src = left->mac}));
  char payload[8];
  ASSERT_TRUE(is_readable(server.get(), kLongWait));
  EXPECT_EQ(recv(server.get(), payload, sizeof payload, 0), 4);
}

const std::string kIpip = "ip link add lb4 up type ipip external";
const std::string kIp6tnl = "ip link add lb6 up type ip6tnl external";
INSTANTIATE_TEST_SUITE_P(
    Kernel, Backends,
    testing::Values(Backend{"ipip", false, false, {kIpip}},
                    Backend{"ipip", false, true, {"modprobe sit", "ip link set sit0 up"}},
                    Backend{"ipip", true, false, {kIp6tnl}}, Backend{"ipip", true, true, {kIp6tnl}},
                    Backend{"gue", false, false, {"modprobe fou", kIpip, "ip fou add port 6080 gue"}},
                    Backend{"gue", true, true, {"modprobe fou6", kIp6tnl, "ip fou add port 6080 gue -6"}}));

}  // namespace
}  // namespace weir::test
