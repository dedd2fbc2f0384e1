#include "tests/cls/bpf/corpus.h"

namespace weir::test {

std::span<const char* const> listed_expressions() {
  // clang-format off
  static constexpr const char* kExpressions[] = {
      "ip", "ip6", "arp", "rarp", "tcp", "udp", "sctp", "icmp", "icmp6", "igmp", "vrrp", "ah", "esp", "stp", "llc",
      "pim", "isis", "not ip", "not tcp", "not arp and not ip", "ip proto 89", "ip6 proto 89", "proto 47",
      "ip proto \\tcp", "ether proto 0x88cc", "ether proto \\arp", "ether multicast", "ether broadcast",
      "ip multicast", "ip6 multicast", "ip broadcast", "ether host 02:00:00:00:00:01", "ether dst ff:ff:ff:ff:ff:ff",
      "ether src 0200.0000.0001", "ether[0] & 1 = 0", "ether[12:2] > 1500", "ether[12:2] <= 1500",
      "host 192.0.2.1", "src host 192.0.2.1", "dst host 198.51.100.1", "not host 192.0.2.1", "ip host 10.0.0.0",
      "arp host 192.0.2.2", "rarp src host 192.0.2.1", "host 192.0.2.1 and 192.0.2.2", "host 192.0.2.1 or 224.0.0.5",
      "net 192.0.2.0/24", "src net 10", "dst net 192.0.2.0 mask 255.255.255.254", "net 0.0.0.0/0", "net 128.0.0.0/1",
      "host 2001:db8::1", "src host fe80::", "dst host ff02::1", "net 2001:db8::/32", "src net fe80::/10",
      "not net 2001:db8::/127", "host 2001:db8::1 or 2001:db8::2 or fe80:: or ff02::1 or 192.0.2.1",
      "port 53", "port 0", "src port 22", "dst port 80", "tcp port 22", "udp dst port 53", "sctp port 2000",
      "not port 53", "port 22 or 80", "port 22 and port 80", "src port 256", "dst port 65535", "portrange 1000-2000",
      "tcp dst portrange 0-1023", "udp src portrange 256-511", "not portrange 1000-2000",
      "portrange 0-80 and portrange 1000-2000", "dst portrange 0-1000 and not dst port 53",
      "tcp and src host 192.0.2.1 and dst host 198.51.100.1 and src port 1000 and dst port 80",
      "udp and src host 2001:db8::1 and dst host 2001:db8::2 and dst port 53", "host 192.0.2.1 and not port 22",
      "tcp[13] == 2", "tcp[tcpflags] & 0x29 == 0x29", "tcp[tcpflags] & tcp-syn != 0",
      "tcp[tcpflags] & (tcp-syn|tcp-ack) == tcp-syn", "tcp[tcpflags] & (tcp-rst|tcp-fin) != 0", "tcp[0:2] > 1023",
      "tcp[0:4] = 0x00160050", "tcp[2:2] & 0x0f0f = 0", "tcp[1] = 22", "tcp[0:2] = tcp[2:2]", "udp[4:2] > 8",
      "udp[8:4] = 0x47455420", "udp[8] = 0x16", "udp[10] & 0x80 = 0", "icmp[icmptype] = icmp-echo",
      "icmp[0] != 8 and icmp[0] != 0", "icmp6[icmp6type] = icmp6-neighborsolicit", "ip6[6] = 44", "ip6[40] = 128",
      "ip[8] < 2", "ip[8] = 64", "ip[0] & 0xf != 5", "ip[0] >> 4 = 4", "ip[1] & 0xfc = 0xb8", "ip[6] & 0x40 != 0",
      "ip[6:2] & 0x1fff != 0", "ip[6:2] & 0x3fff = 0", "ip[2:2] > 50", "ip[16] >= 224", "ip[12:4] = ip[16:4]",
      "ip[12:4] > 0x80000000", "ip[12:4] & 0x80000000 != 0", "ip[2:2] % 4 = 0", "ip[2:2] / ip[1] = 0",
      "ip[8] ^ 0x41 = 1", "-ip[8] = 0xffffffff", "1 << ip[8] != 0", "ip[12:4] >> ip[8] = 0", "ip[8] * 3 - 1 = 2",
      "ether[ip[8] - 2] >= 0", "ether[len - 1] = 0x31", "ether[70000] = 0 or ip", "ether[40000] = 0 or arp",
      "tcp[((tcp[12] & 0xf0) >> 2):4] = 0x47455420", "tcp[((tcp[12] & 0xf0) >> 2) + 1:2] = 0x0301",
      "tcp port 80 and (((ip[2:2] - ((ip[0]&0xf)<<2)) - ((tcp[12]&0xf0)>>2)) != 0)",
      "less 60", "greater 70", "len = 54", "len >= 0", "vlan", "vlan 100", "not vlan", "vlan and ip", "vlan 200 and vlan 100",
      "vlan and vlan and vlan and tcp", "vlan 100 and udp port 53", "vlan and host 2001:db8::1", "vlan and arp host 192.0.2.1",
      "ip or (vlan and ip)", "host 192.0.2.1 or (vlan and host 192.0.2.1)", "mpls", "mpls 100 and ip", "pppoes",
      "pppoes and ip", "pppoed", "geneve", "geneve and tcp", "ip6 protochain 6", "ip6 protochain 17 and host 2001:db8::1",
      "ip protochain 17", "not ip6 protochain 58"};
  // clang-format on
  return kExpressions;
}

}  // namespace weir::test
