#include "weir/packet/value_names.h"

#include <algorithm>

#include "weir/packet/ct_state.h"

namespace weir {
namespace {

// clang-format off
constexpr NamedValue kMacNames[] = {{"broadcast", 0xffffffffffff}, {"multicast", 1ULL << 40, 1ULL << 40}};

constexpr NamedValue kEtherTypeNames[] = {
    {"ipv4", 0x0800}, {"ip", 0x0800}, {"ipv6", 0x86dd}, {"ip6", 0x86dd}, {"arp", 0x0806}, {"rarp", 0x8035},
    {"mpls", 0x8847}, {"mpls-uc", 0x8847}, {"mpls-mc", 0x8848}, {"lacp", 0x8809}, {"pppoe-discovery", 0x8863},
    {"ppp-disc", 0x8863}, {"pppoe", 0x8864}, {"ppp-ses", 0x8864}, {"eapol", 0x888e}, {"lldp", 0x88cc},
    {"macsec", 0x88e5}, {"ptp", 0x88f7},
    // No packet has these behind its tags. They are known so that the error can say what to write instead.
    {"vlan", 0x8100}, {"802.1q", 0x8100}, {"802.1ad", 0x88a8}};

constexpr NamedValue kTagKindNames[] = {{"802.1q", 0}, {"0x8100", 0}, {"802.1ad", 1}, {"0x88a8", 1}, {"0x9100", 2}};

constexpr NamedValue kPppProtocolNames[] = {
    {"ipv4", 0x21}, {"ip", 0x21}, {"ipv6", 0x57}, {"ip6", 0x57}, {"mpls", 0x281}, {"mpls-uc", 0x281},
    {"mpls-mc", 0x283}, {"ipcp", 0x8021}, {"ipv6cp", 0x8057}, {"ccp", 0x80fd}, {"lcp", 0xc021}, {"pap", 0xc023},
    {"chap", 0xc223}};

constexpr NamedValue kProtocolNames[] = {
    {"tcp", 6}, {"udp", 17}, {"icmp", 1}, {"icmpv6", 58}, {"icmp6", 58}, {"ipv6-icmp", 58}, {"sctp", 132},
    {"igmp", 2}, {"ipip", 4}, {"dccp", 33}, {"ipv6", 41}, {"rsvp", 46}, {"gre", 47}, {"esp", 50}, {"ah", 51},
    {"eigrp", 88}, {"ospf", 89}, {"pim", 103}, {"vrrp", 112}, {"l2tp", 115}, {"udplite", 136}};

// The DSCP classes, which leave the two ECN bits open.
constexpr NamedValue kTosNames[] = {
    {"cs0", 0x00, 0xfc}, {"cs1", 0x20, 0xfc}, {"cs2", 0x40, 0xfc}, {"cs3", 0x60, 0xfc}, {"cs4", 0x80, 0xfc},
    {"cs5", 0xa0, 0xfc}, {"cs6", 0xc0, 0xfc}, {"cs7", 0xe0, 0xfc}, {"af11", 0x28, 0xfc}, {"af12", 0x30, 0xfc},
    {"af13", 0x38, 0xfc}, {"af21", 0x48, 0xfc}, {"af22", 0x50, 0xfc}, {"af23", 0x58, 0xfc}, {"af31", 0x68, 0xfc},
    {"af32", 0x70, 0xfc}, {"af33", 0x78, 0xfc}, {"af41", 0x88, 0xfc}, {"af42", 0x90, 0xfc}, {"af43", 0x98, 0xfc},
    {"ef", 0xb8, 0xfc}};

constexpr NamedValue kFragmentFlagNames[] = {
    {"frag", kFlagFragment, kFlagFragment}, {"nofrag", 0, kFlagFragment},
    {"firstfrag", kFlagFirstFragment, kFlagFirstFragment}, {"nofirstfrag", 0, kFlagFirstFragment},
    {"lastfrag", kFlagLastFragment, kFlagLastFragment}, {"nolastfrag", 0, kFlagLastFragment},
    {"df", kFlagDontFragment, kFlagDontFragment}, {"nodf", 0, kFlagDontFragment}};

constexpr NamedValue kServiceNames[] = {
    {"echo", 7}, {"discard", 9}, {"chargen", 19}, {"ftp-data", 20}, {"ftp", 21}, {"ssh", 22}, {"telnet", 23},
    {"smtp", 25}, {"dns", 53}, {"domain", 53}, {"bootps", 67}, {"bootpc", 68}, {"tftp", 69}, {"http", 80},
    {"www", 80}, {"kerberos", 88}, {"pop3", 110}, {"sunrpc", 111}, {"ntp", 123}, {"netbios-ns", 137},
    {"netbios-dgm", 138}, {"netbios-ssn", 139}, {"imap", 143}, {"snmp", 161}, {"snmp-trap", 162}, {"bgp", 179},
    {"ldap", 389}, {"https", 443}, {"microsoft-ds", 445}, {"smtps", 465}, {"isakmp", 500}, {"syslog", 514},
    {"dhcpv6-client", 546}, {"dhcpv6-server", 547}, {"submission", 587}, {"ldaps", 636}, {"domain-s", 853},
    {"rsync", 873}, {"imaps", 993}, {"pop3s", 995}, {"openvpn", 1194}, {"l2tp", 1701}, {"radius", 1812},
    {"ssdp", 1900}, {"nfs", 2049}, {"mysql", 3306}, {"rdp", 3389}, {"ipsec-nat-t", 4500}, {"vxlan", 4789},
    {"sip", 5060}, {"mdns", 5353}, {"postgresql", 5432}, {"geneve", 6081}, {"redis", 6379}, {"http-alt", 8080},
    {"memcached", 11211}};

constexpr NamedValue kTcpFlagNames[] = {
    {"fin", 0x01}, {"syn", 0x02}, {"rst", 0x04}, {"psh", 0x08}, {"ack", 0x10}, {"urg", 0x20}, {"ece", 0x40},
    {"cwr", 0x80}, {"none", 0}};

constexpr NamedValue kIcmpTypeNames[] = {
    {"echo-reply", 0}, {"destination-unreachable", 3}, {"source-quench", 4}, {"redirect", 5}, {"echo-request", 8},
    {"router-advertisement", 9}, {"router-solicitation", 10}, {"time-exceeded", 11}, {"parameter-problem", 12},
    {"timestamp-request", 13}, {"timestamp-reply", 14}};

constexpr NamedValue kIcmpv6TypeNames[] = {
    {"destination-unreachable", 1}, {"packet-too-big", 2}, {"time-exceeded", 3}, {"parameter-problem", 4},
    {"echo-request", 128}, {"echo-reply", 129}, {"mld-query", 130}, {"mld-report", 131}, {"mld-done", 132},
    {"router-solicitation", 133}, {"router-advertisement", 134}, {"neighbor-solicitation", 135},
    {"neighbour-solicitation", 135}, {"neighbor-advertisement", 136}, {"neighbour-advertisement", 136},
    {"redirect", 137}, {"mld2-report", 143}};

constexpr NamedValue kArpOperationNames[] = {{"request", 1}, {"reply", 2}};

constexpr NamedValue kConnectionStateNames[] = {
    {"new", ct::kNew, ct::kNew}, {"established", ct::kEstablished, ct::kEstablished},
    {"related", ct::kRelated, ct::kRelated}, {"invalid", ct::kInvalid, ct::kInvalid},
    {"reply", ct::kReply, ct::kReply}, {"untracked", 0, ct::kTracked}};
// clang-format on

bool is_same_letter(char known, char written) {
  if (written >= 'A' && written <= 'Z') return known == written - 'A' + 'a';
  return known == (written == '_' ? '-' : written);
}

}  // namespace

std::span<const NamedValue> value_names(Syntax syntax) {
  switch (syntax) {
    case Syntax::Mac:
      return kMacNames;
    case Syntax::EtherType:
      return kEtherTypeNames;
    case Syntax::TagKind:
      return kTagKindNames;
    case Syntax::PppProtocol:
      return kPppProtocolNames;
    case Syntax::Protocol:
      return kProtocolNames;
    case Syntax::Tos:
      return kTosNames;
    case Syntax::FragmentFlags:
      return kFragmentFlagNames;
    case Syntax::TransportPort:
      return kServiceNames;
    case Syntax::TcpFlags:
      return kTcpFlagNames;
    case Syntax::IcmpType:
      return kIcmpTypeNames;
    case Syntax::ArpOperation:
      return kArpOperationNames;
    case Syntax::ConnectionState:
      return kConnectionStateNames;
    default:
      return {};
  }
}

std::span<const NamedValue> icmpv6_type_names() { return kIcmpv6TypeNames; }

const NamedValue* find_name(std::span<const NamedValue> names, std::string_view name) {
  for (const NamedValue& known : names) {
    if (std::equal(known.name.begin(), known.name.end(), name.begin(), name.end(), is_same_letter))
      return &known;
  }
  return nullptr;
}

}  // namespace weir
