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
  varies_framing = true;
  for (unsigned round = 0; round < 8 && !HasFailure(); ++round) {
    for (const auto& [exit, frames] : expect_same_selection(random_script(), {"tc", "-batch"}))
      taken[exit] += frames;
  }
  EXPECT_EQ(taken.size(), kExits);
  for (const auto& [exit, frames] : taken) EXPECT_GT(frames, 100) << exit;
}

// Each filter is a `protocol`, a match and actions, and redirects to its own exit.
std::string redirecting(std::initializer_list<std::string_view> filters) {
  std::string script;
  unsigned n = 0;
  for (const std::string_view filter : filters) {
    script += fmt::format(
        "filter add dev wan ingress prio {} protocol {} action mirred egress redirect dev out{}\n", n + 1,
        filter, n);
    ++n;
  }
  return script;
}

TEST_F(ImportedFlower, PppoeLabelsAndTagsSelectAsInTheKernel) {
  varies_framing = true;
  for (const std::string& script :
       {redirecting({"ip flower src_ip 192.0.2.16/31", "ppp_ses flower ppp_proto ip ip_proto tcp",
                     "ppp_ses flower pppoe_sid 2", "mpls_uc flower mpls_label 101"}),
        redirecting({"802.1ad u32 match u16 100 0xfff at 0", "802.1Q flower vlan_id 100 vlan_ethtype ipv6",
                     "all flower ip_flags frag",
                     "all bpf bytecode '6,40 0 0 12,21 0 3 2048,48 0 0 23,21 0 1 17,6 0 0 1,6 0 0 0'"})})
    EXPECT_EQ(expect_same_selection(script, {"tc", "-batch"}, 200).size(), kExits);
}

TEST_F(ImportedFlower, PeditAndVlanModifyChangeFramesAsTheKernelDoes) {
  for (const std::string& script :
       {redirecting(
            {"ip flower ip_proto tcp action pedit ex munge ip dst set 10.0.0.1 munge tcp dport set 8080 "
             "munge tcp flags set 0x10 retain 0x11 pipe csum ip and tcp pipe",
             "ip flower ip_proto udp action pedit ex munge ip ttl add 255 munge ip dsfield set 0xb8 retain "
             "0xfc munge udp sport set 7 pipe action csum ip udp pipe",
             "ipv6 flower action pedit ex munge ip6 src set 2001:db8::9 munge ip6 hoplimit decrement munge "
             "ip6 traffic_class set 0x44 retain 0xfc munge ip6 flow_lbl set 0xfffff pipe csum tcp udp pipe",
             "802.1Q flower vlan_id 100 action vlan modify id 7"}),
        redirecting(
            {"ip u32 match ip protocol 6 0xff action pedit munge offset 14 u16 set 0x0102 munge ip tos set 4 "
             "munge offset 8 u8 set 9 pipe csum ip tcp pipe",
             "802.1Q flower vlan_ethtype ip action pedit ex munge ip src set 10.0.0.0 retain 0xff000000 "
             "munge eth src set 02:01:02:03:04:05 pipe csum ip tcp udp pipe action vlan modify id 8 priority "
             "1",
             "ip flower action pedit munge offset -12 u32 set 0x0a0b0c0d munge offset -4 u16 clear pipe",
             "ipv6 matchall action skbmod set dmac 02:00:00:00:00:07 set smac 02:00:00:00:00:08"})})
    EXPECT_GE(expect_same_selection(script, {"tc", "-batch"}, 100).size(), kExits - 1);
}

}  // namespace
}  // namespace weir::test
