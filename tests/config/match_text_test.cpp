#include "weir/packet/match_text.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/support/input_error.h"
#include "tests/support/terms.h"
#include "weir/config/yaml.h"
#include "weir/packet/address_text.h"
#include "weir/packet/satisfiable.h"

namespace weir::test {
namespace {

using testing::StartsWith;

std::vector<std::string> odd_ports() { return {"wan", "lan", "a, b: [c] \"é\" #", "null", "::"}; }

Bytes encoded(const std::string& text) {
  Bytes match;
  parse_match(YamlDocument(text).root(), odd_ports(), match);
  return match;
}

TEST(MatchText, EncodesValuesAsTheWireFormatSays) {
  EXPECT_EQ(encoded("{dst_port: 1000-2000, src_ip: 192.0.2.0/24}"),
            Bytes("\x08\x01\xc0\x00\x02\x00\xff\xff\xff\x00\x0f\x02\x03\xe8\x07\xd0", 16));
}

TEST(MatchText, ReadsEveryFormOfValue) {
  const std::pair<std::string, std::string> cases[] = {
      {"dst_port: 21116", "dst_port: 21116"},
      {"dst_port: \"21116\"", "dst_port: 21116"},
      {"dst_port: 21116-21116", "dst_port: 21116"},
      {"dst_port: 053", "dst_port: 53"},
      {"dst_port: 0X1Bb", "dst_port: 443"},
      {"dst_port: ' 10 - 0x14 '", "dst_port: 10-20"},
      {"dst_port: [SSH, ftp-data, http-https, [1, 2]]", "dst_port: [22, 20, 80-443, 1, 2]"},
      {"dst_port: 0x1234/0xff00", "dst_port: 0x1200/0xff00"},
      {"dst_port: [80]", "dst_port: 80"},
      {"ip_proto: [TCP, 17, IPv6-ICMP, 253]", "ip_proto: [tcp, udp, icmpv6, 253]"},
      {"eth_type: [IP, 0x86DD, mpls_uc, 0x9000]", "eth_type: [ipv4, ipv6, mpls, 0x9000]"},
      {"src_ip: 192.0.2.77/24", "src_ip: 192.0.2.0/24"},
      {"src_ip: 192.000.002.010", "src_ip: 192.0.2.10"},
      {"src_ip: 192.0.2.1/32", "src_ip: 192.0.2.1"},
      {"src_ip: 10.1.0.0/255.255.0.0", "src_ip: 10.1.0.0/16"},
      {"src_ip: 10.1.2.3/255.0.255.0", "src_ip: 10.0.2.0/255.0.255.0"},
      {"src_ip: 0xc0000200/0xffffff00", "src_ip: 192.0.2.0/24"},
      {"src_ip: 192.0.2.10-192.0.2.20", "src_ip: 192.0.2.10-192.0.2.20"},
      {"src_ip: [0.0.0.0/0, ::/0, ::1, FE80::]", R"(src_ip: [0.0.0.0/0, "::/0", "::1", "fe80::"])"},
      {"src_ip: 2001:0DB8:0::5/32", R"(src_ip: "2001:db8::/32")"},
      {"src_ip: 2001:db8::1-2001:db8::9", R"(src_ip: "2001:db8::1-2001:db8::9")"},
      {"src_ip: ::5/::ffff", R"(src_ip: "::5/::ffff")"},
      {"src_mac: [2:0:5E:10:0:1, 02-00-5e-10-00-02, 0200.5e10.0003]",
       R"(src_mac: ["02:00:5e:10:00:01", "02:00:5e:10:00:02", "02:00:5e:10:00:03"])"},
      {"src_mac: 02:00:5e:10:00:01/24", R"(src_mac: "02:00:5e:00:00:00/ff:ff:ff:00:00:00")"},
      {"src_mac: 02-00-00-00-00-01-02-00-00-00-00-09", R"(src_mac: "02:00:00:00:00:01-02:00:00:00:00:09")"},
      {"dst_mac: [broadcast, multicast]",
       R"(dst_mac: ["ff:ff:ff:ff:ff:ff", "01:00:00:00:00:00/01:00:00:00:00:00"])"},
      {"tcp_flags: 2", "tcp_flags: 0x02"},
      {"tcp_flags: SYN", "tcp_flags: 0x02/0x3f"},
      {"tcp_flags: syn|ack|ece", "tcp_flags: 0x52/0x7f"},
      {"tcp_flags: syn/syn+ack", "tcp_flags: 0x02/0x12"},
      {"tcp_flags: +syn-ack", "tcp_flags: 0x02/0x12"},
      {"tcp_flags: [none, -ack]", "tcp_flags: [0x00/0x3f, 0x00/0x10]"},
      {"ip_flags: [Frag, nofrag, firstfrag, nofirstfrag]",
       "ip_flags: [frag, nofrag, firstfrag, nofirstfrag]"},
      {"ip_flags: [DF, nodf / lastfrag / frag, 0, 1-3, 4/12]",
       "ip_flags: [df, frag/lastfrag/nodf, nofrag/nofirstfrag, frag, nolastfrag/df]"},
      {"ipv6_label: 0xfffff, ip_len: 100-200", "ip_len: 100-200, ipv6_label: 1048575"},
      {"ip_flags: nofirstfrag/frag", "ip_flags: frag/nofirstfrag"},
      {"ip_tos: [ef, 0x10]", "ip_tos: [0xb8/0xfc, 0x10]"},
      {"icmp_type: echo-request, ip_proto: icmp", "ip_proto: icmp, icmp_type: 8"},
      {"icmp_type: echo_request, ip_proto: icmpv6", "ip_proto: icmpv6, icmp_type: 128"},
      {"icmp_type: time-exceeded, dst_ip: ::1", R"(dst_ip: "::1", icmp_type: 3)"},
      {"arp_op: Reply, arp_tip: 192.0.2.0/25", "arp_op: reply, arp_tip: 192.0.2.0/25"},
      {"pkt_len: 400-1514, vlan_id: 4095, in_port: [lan, wan]",
       "in_port: [lan, wan], vlan_id: 4095, pkt_len: 400-1514"},
      {"", ""}};
  for (const auto& [written, meant] : cases)
    EXPECT_EQ(print_match(encoded('{' + written + '}')), '{' + meant + '}');
}

TEST(MatchText, SaysWhereAndWhyAValueIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"dst_port: 70000", "1:12: dst_port: '70000' is too large; the most is 65535"},
      {"dst_port: 18446744073709551696", "1:12: dst_port: '18446744073709551696' is too large"},
      {"dst_port: [1, 2-70000]", "1:16: dst_port: '70000' is too large"},
      {"dst_port: 20-10", "1:12: dst_port: the range '20-10' ends before it starts; write 10-20"},
      {"dst_port: -1", "1:12: dst_port: '-1' is not a number from 0 to 65535"},
      {"dst_port: 1-", "1:12: dst_port: '1-' is not a number"},
      {"dst_port: 80/", "1:12: dst_port: '80/' is not a number"},
      {"dst_port: 1e3", "1:12: dst_port: '1e3' is not a number"},
      {"dst_port: 1000:2000", "1:12: dst_port: '1000:2000' is not a number from 0 to 65535, a range a-b"},
      {"dst_port: htps", "1:12: dst_port: unknown name 'htps'; did you mean 'https'?"},
      {"dst_port: '80,443'", "1:12: dst_port: '80,443' is not one value; write a list"},
      {"dst_port: 80,443", "1:15: unknown field '443'; to give a field several values, write a list"},
      {"dst_port:80", "1:2: unknown field 'dst_port:80'; write `field: value`"},
      {"dst_port: any", "1:12: dst_port: to match any value, leave the field out"},
      {"dst_port: ''", "1:12: dst_port: the value is empty"},
      {"dst_port: ~", "1:12: dst_port: the value is empty"},
      {"dst_port: []", "1:12: dst_port: no packet can match an empty list"},
      {"dst_prot: 1", "1:2: unknown field 'dst_prot'; did you mean 'dst_port'?"},
      {"vlan_id: 4096", "1:11: vlan_id: '4096' is too large; the most is 4095"},
      {"src_ip: 192.0.2.256", "1:10: src_ip: '192.0.2.256' is not an IPv4 address"},
      {"src_ip: 10.1/16", "1:10: src_ip: '10.1' is not an IPv4 address"},
      {"src_ip: 10", "1:10: src_ip: '10' is not an IPv4 address"},
      {"src_ip: 10.0.0.1-20", "1:10: src_ip: '20' is not an IPv4 address"},
      {"src_ip: 10.0.0.0/33", "1:10: src_ip: the prefix '10.0.0.0/33' is too long; the most is /32"},
      {"src_ip: ::/129", "1:10: src_ip: the prefix '::/129' is too long; the most is /128"},
      {"src_ip: 10.0.0.1-::1", "1:10: src_ip: '10.0.0.1' is not an IPv6 address"},
      {"src_ip: {set: bad}", "1:10: src_ip: only a stage's rules take a set"},
      {"arp_sip: ::1", "1:11: arp_sip: '::1' is not an IPv4 address"},
      {"src_mac: 02:00:00:00:00", "1:11: src_mac: '02:00:00:00:00' is not a MAC address"},
      {"in_port: wam", "1:11: in_port: unknown port 'wam'; did you mean 'wan'?"},
      {"tcp_flags: syn|akc", "1:13: tcp_flags: unknown name 'akc'; did you mean 'ack'?"},
      {"tcp_flags: syn-ack", "1:13: tcp_flags: unknown name 'syn-ack'"},
      {"tcp_flags: +syn-syn", "1:13: tcp_flags: no packet can match"},
      {"icmp_type: echo-request", "1:13: icmp_type: ICMP and ICMPv6 number their types apart"},
      {"ip_proto: icmp, dst_port: 80", "1:18: no packet can match this ip_proto together with this dst_port"},
      {"ip_proto: tcp, icmp_type: echo-request",
       "1:17: no packet can match this ip_proto together with this icmp_type"},
      {"src_ip: 10.0.0.1, dst_ip: ::1", "1:20: no packet can match this src_ip together with this dst_ip"},
      {"ip_flags: 4", "1:12: ip_flags: '4' needs a mask"},
      {"ip_flags: df/frag/nodf", "1:12: ip_flags: no packet can match"},
      {"ip_flags: firstfrag/lastfrag", "1:2: no packet can match this ip_flags"},
      {"ip_flags: df, ipv6_label: 1",
       "1:16: no packet can match this ip_flags together with this ipv6_label"},
      {"ip_len: 0-19", "1:2: no packet can match this ip_len"},
      {"ip_flags: frag/nofrag", "1:12: ip_flags: no packet can match"},
      {"ip_flags: nofrag/firstfrag", "1:2: no packet can match this ip_flags"},
      {"ip_flags: frag/nofirstfrag, src_port: 1",
       "1:30: no packet can match this ip_flags together with this src_port"},
      {"eth_type: 802.1Q",
       "1:2: no packet can match this eth_type; eth_type is the type behind any VLAN tags"},
      {"eth_type: arp, src_ip: 10.0.0.1",
       "1:17: no packet can match this eth_type together with this src_ip"},
      {"pkt_len: 0-13", "1:2: no packet can match this pkt_len"}};
  for (const auto& test : cases)
    EXPECT_THAT(input_error([&] { encoded('{' + test.first + '}'); }), StartsWith(test.second));
}

Term random_term(Field field, std::span<const std::string> ports, std::mt19937_64& random) {
  if (field == Field::InPort)
    return {.field = field, .form = Term::Form::Name, .name = ports[random() % ports.size()]};
  Term term{.field = field, .form = static_cast<Term::Form>(random() % 3)};
  term.ipv6 = field_info(field).syntax == Syntax::IpAddress && random() % 2 == 0;
  const auto value = [&] {
    return (FieldValue{random()} << 64 | random()) & low_bits(1 + random() % term.bits());
  };
  term.first = value();
  term.second = random() % 2 == 0 ? value() : prefix_mask(random() % term.bits(), term.bits());
  if (term.form == Term::Form::Range && term.first > term.second) std::swap(term.first, term.second);
  return on_all_bits(term);
}

TEST(MatchText, ReadsBackWhatItPrints) {
  const std::vector<std::string> ports = odd_ports();
  std::mt19937_64 random(5);
  for (unsigned tried = 0; tried < 20'000;) {
    Bytes match;
    for (unsigned index = 0; index < kFieldCount; ++index) {
      const bool negated = random() % 4 == 0;
      for (auto count = random() % 8 == 0 ? 1 + random() % 3 : 0; count > 0; --count) {
        Term term = random_term(static_cast<Field>(index), ports, random);
        term.negated = negated;
        append_term(match, term);
      }
    }
    if (!is_satisfiable(match)) continue;
    ++tried;
    ASSERT_EQ(encoded(print_match(match)), match) << print_match(match);
  }
}

}  // namespace
}  // namespace weir::test
