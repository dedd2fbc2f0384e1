// Imported flower filters against the kernel's own.
#include <fmt/core.h>

#include <set>

#include "tests/live/rig/tc_oracle.h"

namespace weir::test {
namespace {

class ImportedFlower : public TcOracle {
 protected:
  unsigned below(unsigned limit) { return random_() % limit; }
  std::string pick(std::initializer_list<std::string> choices) {
    return choices.begin()[below(choices.size())];
  }
  std::string maybe(const std::string& key) { return below(3) == 0 ? " " + key : ""; }

  std::string transport_keys() {
    if (below(4) == 0) return "";
    const unsigned n = below(kAddresses);
    const bool tcp = below(2) == 0;
    return (tcp ? " ip_proto tcp" : " ip_proto udp") +
           maybe(pick({fmt::format("dst_port {}", 80 + n), "dst_port 81-82"})) +
           maybe(fmt::format("src_port {}", 1024 + n)) +
           (tcp ? maybe(pick({"tcp_flags 0x2/0x12", "tcp_flags 0x10/0x10"})) : "");
  }

  std::string ip_keys(bool ipv6) {
    const unsigned n = below(kAddresses);
    const std::string addresses =
        ipv6 ? maybe(pick({"src_ip 2001:db8::/64", "dst_ip 2001:db8::2", "dst_ip 2001:db8::3"}))
             : maybe(fmt::format("src_ip 192.0.2.{}/{}", 16 + n, 31 + below(2))) +
                   maybe(fmt::format("dst_ip 192.0.2.{}", 32 + n));
    return addresses + maybe(pick({"ip_ttl 64", "ip_ttl 1", "ip_tos 0x0/0xfc"})) +
           maybe(pick({"ip_flags frag", "ip_flags nofrag", "ip_flags frag/firstfrag"})) + transport_keys();
  }

  // A priority has one protocol, and no two of its filters may have the same keys.
  std::string random_script() {
    std::string script;
    for (unsigned priority = 1; priority <= 12; ++priority) {
      const std::string protocol = pick({"ip", "ip", "ip", "ipv6", "802.1Q"});
      std::set<std::string> keys;
      for (unsigned tries = 1 + below(3); tries != 0; --tries) {
        const std::string link =
            fmt::format(" src_mac 02:00:00:00:00:0{}", 1 + below(2)) +
            (protocol == "802.1Q" ? pick({" vlan_id 100", " vlan_id 101", ""}) + " vlan_ethtype ip" : "");
        const std::string match = link + ip_keys(protocol == "ipv6");
        if (!keys.insert(match).second) continue;
        script += fmt::format(
            "filter add dev wan ingress prio {} protocol {} flower{} action mirred egress redirect dev "
            "out{}\n",
            priority, protocol, match, below(kExits - 1));
      }
    }
    return script;
  }

 private:
  std::mt19937 random_{1};
};

TEST_F(ImportedFlower, RandomFiltersSelectAsTheKernelDoes) {
  std::map<std::string, int> taken;
  for (unsigned round = 0; round < 8 && !HasFailure(); ++round) {
    for (const auto& [exit, frames] : expect_same_selection(random_script(), {"tc", "-batch"}))
      taken[exit] += frames;
  }
  EXPECT_EQ(taken.size(), kExits);
  for (const auto& [exit, frames] : taken) EXPECT_GT(frames, 100) << exit;
}

}  // namespace
}  // namespace weir::test
