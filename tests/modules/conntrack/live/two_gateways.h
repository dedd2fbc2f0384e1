// The same NAT firewall twice: in the kernel of the lab's middle host, and in a policy in memory. `left` is
// outside, and `right` inside. Neither answers, since the frames go to another hardware address.
#pragma once

#include <fmt/core.h>
#include <sched.h>

#include "tests/live/rig/lab.h"
#include "tests/modules/conntrack/gateway.h"

namespace weir::test {

struct Addresses {
  bool ipv6;
  std::string inside, gateway, outside, remote;
};
inline const Addresses kBothFamilies[] = {{false, "10.0.0.2", "10.0.0.1", "192.0.2.254", "192.0.2.1"},
                                          {true, "fd00::2", "fd00::1", "2001:db8::fe", "2001:db8::1"}};

class TwoGateways : public Lab {
 protected:
  // The IP packets that came out of each.
  struct Passed {
    std::vector<Bytes> by_linux, by_weir;
  };

  void SetUp() override {
    Lab::SetUp();
    if (IsSkipped()) return;
    // On one processor the kernel keeps frames in order.
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_getaffinity(0, sizeof processors_, &processors_);
    sched_setaffinity(0, sizeof one, &one);
    give_addresses();
    middle->space.run("nft -f " + gateway.scratch.write("rules.nft", kLinuxRules));
    middle->space.set_sysctl("net/netfilter/nf_conntrack_tcp_timeout_close", "240");
    wires_[0].emplace(left->space, "eth0");
    wires_[1].emplace(right->space, "eth0");
  }
  void TearDown() override {
    if (!IsSkipped()) sched_setaffinity(0, sizeof processors_, &processors_);
  }

  Passed send(const Addresses& at, bool outward, const std::vector<Layer>& packets) {
    Passed passed;
    const EthernetHeader link{.dst = middle->mac};
    std::vector<Bytes> frames;
    for (const Layer& packet : packets) wires_[outward]->send(frames.emplace_back(ethernet(packet, link)));
    if (packets.size() > 1) {
      gateway.replay(frames, 0);  // which also sends the fragments that were held
      for (const Bytes& frame : gateway.replayed("tx.pcap")) passed.by_weir.push_back(frame.substr(14));
    } else if (last_state = gateway.send(packets[0]); last_state != "drop") {
      passed.by_weir.push_back(gateway.out.substr(14));
    }
    // When this has come out, all before it have had their verdict.
    const Layer last = udp(9, 9, "the last");
    wires_[outward]->send(ethernet(
        outward ? ip_packet(at.inside, at.remote, last) : ip_packet(at.remote, at.inside, last), link));
    for (;;) {
      const Bytes frame = wires_[!outward]->receive().value();
      if (frame.ends_with("the last")) return passed;
      if (frame.starts_with(big_endian(kSilentMac, 6))) passed.by_linux.push_back(frame.substr(14));
    }
  }

  std::string last_state;  // in weir
  Gateway gateway{R"(
default: drop
stages:
  - name: firewall
    rules:
      - {match: {ct_state: [established, related]}, actions: [dec_ttl], verdict: tx}
      - {match: {ct_state: invalid}, verdict: drop}
      - {match: {src_ip: [10.0.0.2, "fd00::2"]}, actions: [{snat: 192.0.2.254}, {snat: "2001:db8::fe"}, dec_ttl], verdict: tx}
      - match: {ip_proto: [tcp, udp], dst_port: 80}
        actions: [{dnat: {ip: 10.0.0.2, port: 8080}}, {dnat: {ip: "fd00::2", port: 8080}}, dec_ttl]
        verdict: tx
)"};

 private:
  static constexpr uint64_t kSilentMac = 0x020000000099;
  static constexpr const char* kLinuxRules = R"(table inet gateway {
  chain raw { type filter hook prerouting priority raw; udp dport 9 notrack; }
  chain pre {
    type nat hook prerouting priority dstnat
    iifname wan meta l4proto { tcp, udp } th dport 80 dnat ip to 10.0.0.2:8080
    iifname wan meta l4proto { tcp, udp } th dport 80 dnat ip6 to [fd00::2]:8080
  }
  chain post {
    type nat hook postrouting priority srcnat
    oifname wan snat ip to 192.0.2.254
    oifname wan snat ip6 to 2001:db8::fe
  }
  chain input { type filter hook input priority filter; policy drop; }
  chain forward {
    type filter hook forward priority filter; policy drop
    ct state established,related,untracked accept
    ct state invalid drop
    iifname lan accept
    ct status dnat accept
  }
}
)";

  void give_addresses() {
    middle->space.run("ip link set lan address 02:00:00:00:00:fe");
    for (const Host* host : {left.get(), middle.get(), right.get()})
      host->space.set_sysctl("net/ipv6/conf/all/disable_ipv6", "0");
    for (const char* forwarding : {"net/ipv4/ip_forward", "net/ipv6/conf/all/forwarding"})
      middle->space.set_sysctl(forwarding, "1");
    for (const Addresses& at : kBothFamilies) {
      const auto give = [&](const Host& host, const char* iface, const std::string& address) {
        host.space.run(
            fmt::format("ip address replace {}/{} dev {}", address, at.ipv6 ? "64 nodad" : "24", iface));
      };
      give(*left, "eth0", at.remote);
      give(*middle, "wan", at.outside);
      give(*middle, "lan", at.gateway);
      give(*right, "eth0", at.inside);
      for (const auto& [address, iface] : {std::pair(at.remote, "wan"), {at.inside, "lan"}})
        middle->space.run(
            fmt::format("ip neighbour replace {} lladdr 02:00:00:00:00:99 dev {}", address, iface));
    }
  }

  std::optional<Wire> wires_[2];
  cpu_set_t processors_{};
};

}  // namespace weir::test
