#include "weir/import/ovs/fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <span>

#include "weir/base/text.h"
#include "weir/packet/address_text.h"
#include "weir/packet/term_text.h"

namespace weir::ovs {
namespace {

using Form = FieldSpelling::Form;

struct SpellingRow {
  std::string_view names;
  FieldSpelling spelling;
};

// clang-format off
constexpr SpellingRow kSpellings[] = {
    {"dl_src eth_src NXM_OF_ETH_SRC OXM_OF_ETH_SRC",    {slot_of(Field::SrcMac), 48, Needs::Nothing, Form::Mac}},
    {"dl_dst eth_dst NXM_OF_ETH_DST OXM_OF_ETH_DST",    {slot_of(Field::DstMac), 48, Needs::Nothing, Form::Mac}},
    {"dl_type eth_type",                                {slot_of(Field::EthType), 16}},
    {"vlan_tci NXM_OF_VLAN_TCI",                        {Slot::VlanTci, 16}},
    {"vlan_vid OXM_OF_VLAN_VID",                        {Slot::VlanTci, 13}},
    {"dl_vlan",                                         {Slot::VlanTci, 12, Needs::Nothing, Form::VlanId}},
    {"dl_vlan_pcp vlan_pcp OXM_OF_VLAN_PCP",            {Slot::VlanTci, 3, Needs::Nothing, Form::VlanPriority, 13}},
    {"mpls_label OXM_OF_MPLS_LABEL",                    {slot_of(Field::MplsLabel), 20, Needs::Mpls}},
    {"mpls_tc OXM_OF_MPLS_TC",                          {Slot::MplsClass, 3, Needs::Mpls}},
    {"mpls_bos",                                        {Slot::BottomLabel, 1, Needs::Mpls}},
    {"mpls_ttl NXM_NX_MPLS_TTL",                        {Slot::MplsTtl, 8, Needs::Mpls}},
    {"nw_src ip_src NXM_OF_IP_SRC OXM_OF_IPV4_SRC",     {slot_of(Field::SrcIp), 32, Needs::Ipv4OrArp, Form::Ipv4}},
    {"nw_dst ip_dst NXM_OF_IP_DST OXM_OF_IPV4_DST",     {slot_of(Field::DstIp), 32, Needs::Ipv4OrArp, Form::Ipv4}},
    {"ipv6_src NXM_NX_IPV6_SRC OXM_OF_IPV6_SRC",        {Slot::Ipv6Source, 128, Needs::Ipv6, Form::Ipv6}},
    {"ipv6_dst NXM_NX_IPV6_DST OXM_OF_IPV6_DST",        {Slot::Ipv6Destination, 128, Needs::Ipv6, Form::Ipv6}},
    {"ipv6_label NXM_NX_IPV6_LABEL OXM_OF_IPV6_FLABEL", {slot_of(Field::Ipv6Label), 20, Needs::Ipv6}},
    {"nw_proto ip_proto",                               {slot_of(Field::IpProto), 8, Needs::IpOrArp}},
    {"nw_tos NXM_OF_IP_TOS",                            {slot_of(Field::IpTos), 8, Needs::Ip, Form::Tos}},
    {"ip_dscp OXM_OF_IP_DSCP",                          {slot_of(Field::IpTos), 6, Needs::Ip, Form::Number, 2}},
    {"nw_ecn ip_ecn NXM_NX_IP_ECN OXM_OF_IP_ECN",       {slot_of(Field::IpTos), 2, Needs::Ip}},
    {"nw_ttl NXM_NX_IP_TTL",                            {slot_of(Field::IpTtl), 8, Needs::Ip}},
    {"nw_frag ip_frag",                                 {slot_of(Field::IpFlags), 2, Needs::Ip, Form::Fragment}},
    {"tp_src tcp_src udp_src sctp_src NXM_OF_TCP_SRC NXM_OF_UDP_SRC OXM_OF_TCP_SRC OXM_OF_UDP_SRC OXM_OF_SCTP_SRC",
                                                        {slot_of(Field::SrcPort), 16, Needs::Transport}},
    {"tp_dst tcp_dst udp_dst sctp_dst NXM_OF_TCP_DST NXM_OF_UDP_DST OXM_OF_TCP_DST OXM_OF_UDP_DST OXM_OF_SCTP_DST",
                                                        {slot_of(Field::DstPort), 16, Needs::Transport}},
    {"tcp_flags",                                       {slot_of(Field::TcpFlags), 12, Needs::Tcp, Form::TcpFlags}},
    {"icmp_type icmpv6_type NXM_OF_ICMP_TYPE NXM_NX_ICMPV6_TYPE OXM_OF_ICMPV4_TYPE OXM_OF_ICMPV6_TYPE",
                                                        {slot_of(Field::IcmpType), 8, Needs::Icmp}},
    {"icmp_code icmpv6_code NXM_OF_ICMP_CODE NXM_NX_ICMPV6_CODE OXM_OF_ICMPV4_CODE OXM_OF_ICMPV6_CODE",
                                                        {slot_of(Field::IcmpCode), 8, Needs::Icmp}},
    {"arp_op NXM_OF_ARP_OP OXM_OF_ARP_OP",              {slot_of(Field::ArpOp), 16, Needs::Arp}},
    {"arp_spa NXM_OF_ARP_SPA OXM_OF_ARP_SPA",           {slot_of(Field::ArpSip), 32, Needs::Arp, Form::Ipv4}},
    {"arp_tpa NXM_OF_ARP_TPA OXM_OF_ARP_TPA",           {slot_of(Field::ArpTip), 32, Needs::Arp, Form::Ipv4}},
    {"tun_id tunnel_id NXM_NX_TUN_ID OXM_OF_TUNNEL_ID", {Slot::TunnelId, 64}},
    {"tun_dst NXM_NX_TUN_IPV4_DST",                     {Slot::TunnelDestination, 32, Needs::Nothing, Form::Ipv4}},
    {"ct_state",                                        {slot_of(Field::CtState), 8, Needs::Nothing, Form::CtState}},
    {"ct_zone",                                         {Slot::CtZone, 16}},
    {"pkt_mark NXM_NX_PKT_MARK",                        {Slot::PacketMark, 32}},
    {"metadata OXM_OF_METADATA",                        {Slot::Metadata, 64}},
};
// clang-format on

constexpr std::string_view kTcpFlagNames[] = {"fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr", "ns"};

std::map<std::string, FieldSpelling, std::less<>> index_spellings() {
  std::map<std::string, FieldSpelling, std::less<>> index;
  for (const SpellingRow& row : kSpellings) {
    for (const Word& name : split_words({row.names, {}})) index.emplace(name.key.chars, row.spelling);
  }
  for (unsigned n = 0; n < 16; ++n) {
    const FieldSpelling spelling{static_cast<Slot>(static_cast<unsigned>(Slot::Register0) + n), 32};
    index.emplace(fmt::format("reg{}", n), spelling);
    index.emplace(fmt::format("NXM_NX_REG{}", n), spelling);
  }
  return index;
}

// `+syn-ack` says nothing of the other flags, and `syn|ack` says that they are clear.
Masked parse_flags(Text text, std::span<const std::string_view> names, unsigned bits) {
  const bool is_signed = text.chars[0] == '+' || text.chars[0] == '-';
  Masked flags{0, is_signed ? 0 : low_bits(bits)};
  for (size_t at = is_signed ? 1 : 0; at <= text.chars.size();) {
    const Text name = text.part(at, text.chars.find_first_of(is_signed ? "+-" : "|", at) - at);
    const auto found = std::find(names.begin(), names.end(), name.chars);
    if (found == names.end()) name.fail("unknown flag " + name.quoted() + suggest(name.chars, names));
    const FieldValue bit = FieldValue{1} << (found - names.begin());
    flags.overwrite({is_signed && text.chars[at - 1] == '-' ? 0 : bit, bit});
    at += name.chars.size() + 1;
  }
  return flags;
}

Masked parse_fragment(Text text) {
  if (text.is("no")) return {0, kFragment};
  if (text.is("yes")) return {kFragment, kFragment};
  if (text.is("first")) return {kFragment, kFragment | kLaterFragment};
  if (text.is("later")) return {kLaterFragment, kLaterFragment};
  if (text.is("not_later")) return {0, kLaterFragment};
  text.fail(text.quoted() + " is not one of no, yes, first, later and not_later");
}

FieldValue parse_plain(Text text, Form form, unsigned bits) {
  const auto require = [&](const auto& address, std::string_view what) -> FieldValue {
    if (!address) text.fail(fmt::format("{} is not {} address", text.quoted(), what));
    return *address;
  };
  if (form == Form::Mac) return require(parse_mac(text.chars), "a MAC");
  if (form == Form::Ipv4) return require(parse_ipv4(text.chars), "an IPv4");
  if (form == Form::Ipv6) return require(parse_ipv6(text.chars), "an IPv6");
  return text.number(static_cast<uint64_t>(low_bits(bits)));
}

Field weir_field(Slot slot) {
  if (slot == Slot::Ipv6Source) return Field::SrcIp;
  return slot == Slot::Ipv6Destination ? Field::DstIp : static_cast<Field>(slot);
}

}  // namespace

Masked FieldSpelling::parse(Text text) const {
  if (text.chars.empty()) text.fail("the value is missing");
  if (text.chars == "*") return {};
  if (form == Form::Fragment) return parse_fragment(text);
  if (form == Form::VlanId && text.number(UINT16_MAX) == UINT16_MAX) return {0, UINT16_MAX};
  const bool has_names = std::isdigit(static_cast<unsigned char>(text.chars[0])) == 0;
  if (form == Form::TcpFlags && has_names) return parse_flags(text, kTcpFlagNames, bits);
  if (form == Form::CtState && has_names) return parse_flags(text, kCtFlags, bits);

  const auto [value, mask_text] = cut(text, "/");
  FieldValue mask = low_bits(bits);
  if (value.chars.size() != text.chars.size()) {
    const bool is_length = (form == Form::Ipv4 || form == Form::Ipv6) &&
                           mask_text.chars.find_first_of(".:") == std::string::npos;
    mask = is_length ? prefix_mask(static_cast<unsigned>(mask_text.number(bits)), bits)
                     : parse_plain(mask_text, form, bits);
  }
  Masked placed = place({parse_plain(value, form, bits), mask});
  if (form == Form::VlanId || form == Form::VlanPriority) placed.overwrite({kTagPresent, kTagPresent});
  return placed;
}

Masked FieldSpelling::place(Masked bits_of_field) const {
  const FieldValue mask = bits_of_field.mask & (form == Form::Tos ? 0xfc : low_bits(bits));
  return {(bits_of_field.value & mask) << shift, mask << shift};
}

FieldSpelling find_spelling(Text name) {
  static const auto index = index_spellings();
  const auto found = index.find(name.chars);
  if (found == index.end()) name.fail(fmt::format("weir has no field like {}", name.quoted()));
  return found->second;
}

std::string print_value(Slot slot, Masked bits) {
  Term term{
      .field = weir_field(slot), .ipv6 = !is_weir_field(slot), .first = bits.value, .second = bits.mask};
  if (bits.mask != low_bits(term.bits())) term.form = Term::Form::Masked;
  return print_term(term);
}

std::string_view weir_name(Slot slot) { return field_info(weir_field(slot)).name; }

}  // namespace weir::ovs
