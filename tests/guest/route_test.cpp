// `route` by interfaces that only Debian's kernels have.
#include "tests/live/rig/lab.h"

namespace weir::test {
namespace {

class Routing : public Lab {};

TEST_F(Routing, GoesBetweenVlansAndKeepsToTheirMtu) {
  for (const char* command :
       {"ip link add link wan name wan.10 up type vlan id 10", "ip address add 10.0.10.1/24 dev wan.10",
        "ip link add link lan name lan.20 up mtu 1300 type vlan proto 802.1ad id 20",
        "ip address add 10.0.20.1/24 dev lan.20"})
    middle->space.run(command);
  // A veth would hand the tag over beside the frame, where XDP cannot see it.
  for (const Host* host : {left.get(), right.get()})
    host->space.run("ethtool -K eth0 txvlan off tx-vlan-stag-hw-insert off");
  for (const char* command :
       {"ip link add link eth0 name inside up type vlan id 10", "ip address add 10.0.10.2/24 dev inside",
        "ip route add 10.0.20.0/24 via 10.0.10.1"})
    left->space.run(command);
  for (const char* command :
       {"ip link add link eth0 name inside up type vlan proto 802.1ad id 20",
        "ip address add 10.0.20.2/24 dev inside", "ip route add 10.0.10.0/24 via 10.0.20.1"})
    right->space.run(command);
  start(kBothPorts + "default: route\n");
  const auto ping_with = [&](const std::string& options) {
    return Process(left->space, split_words("ping -n -c 1 -w 15 " + options + " 10.0.20.2")).wait().out;
  };
  EXPECT_THAT(ping_with(""), HasSubstr("ttl=63"));
  EXPECT_THAT(ping_with("-M do -s 1400"), testing::ContainsRegex("From 10.0.10.1 .*mtu = 1300"));
}

}  // namespace
}  // namespace weir::test
