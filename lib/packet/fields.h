// The field table: it drives rule files, the wire format, dumps and matching. Code elsewhere asks a field for
// its traits and its place in the key. Where it must know each field, it checks itself against this table
// when it is compiled.
#pragma once

#include <array>
#include <string_view>

#include "weir/packet/key.h"

namespace weir {

// These numbers travel on the control socket: add at the end, and never renumber.
enum class Field : uint8_t {
  InPort,
  SrcMac,
  DstMac,
  EthType,
  VlanId,
  VlanPrio,
  CvlanId,
  MplsLabel,
  SrcIp,
  DstIp,
  IpProto,
  IpTos,
  IpTtl,
  IpFlags,
  SrcPort,
  DstPort,
  TcpFlags,
  IcmpType,
  IcmpCode,
  ArpOp,
  ArpSip,
  ArpTip,
  PktLen,
  Mark,
  EncKeyId,
  CtState,
  IpLen,
  Ipv6Label,
  PppoeSid,
  PppProto,
  VlanProto,
};

// How a field's values are written, and which names they have.
enum class Syntax : uint8_t {
  Number,
  PortName,
  Mac,
  EtherType,
  IpAddress,
  Ipv4Address,
  Protocol,
  Tos,
  FragmentFlags,
  TransportPort,
  TcpFlags,
  IcmpType,
  ArpOperation,
  ConnectionState,
  PppProtocol,
  TagKind,
};

constexpr bool is_ip_address(Syntax syntax) {
  return syntax == Syntax::IpAddress || syntax == Syntax::Ipv4Address;
}

// `bits` bits of a key word, `shift` bits up from its low end.
struct KeySlice {
  KeyWord word = kWordTag;
  uint8_t shift = 0;
  uint8_t bits = 0;

  constexpr uint32_t mask() const { return static_cast<uint32_t>(((uint64_t{1} << bits) - 1) << shift); }
};

using FieldTraits = uint8_t;

namespace trait {
// The parser finds it in the frame as it arrived. Any other field is a note, which only a worker can know.
inline constexpr FieldTraits kInFrame = 1U << 0;
// Packets that have the same key in XDP's flow table agree on it. Without this trait, a stage that reads the
// field keeps flows out of that table.
inline constexpr FieldTraits kInFlowKey = 1U << 1;
// The `set` action takes it.
inline constexpr FieldTraits kSettable = 1U << 2;
// XDP's flow table can repeat such a `set`.
inline constexpr FieldTraits kSetInXdp = 1U << 3;
// It is an address or a port by which connections are told apart.
inline constexpr FieldTraits kInTuple = 1U << 4;

// The usual mixes.
inline constexpr FieldTraits kReadOnly = kInFrame | kInFlowKey;
inline constexpr FieldTraits kWritable = kReadOnly | kSettable | kSetInXdp;
}  // namespace trait

struct FieldInfo {
  Field id;
  std::string_view name;
  Syntax syntax;
  uint8_t bits;  // for an IpAddress, those of IPv4
  FieldTraits traits;
  // The packet has the field if these bits of that word are set.
  KeyWord presence_word;
  uint32_t presence_bits;
  // Where the value lies, most significant part first. An IPv4 address takes only the first slice.
  std::array<KeySlice, 4> slices;

  constexpr bool has(FieldTraits wanted) const { return (traits & wanted) == wanted; }
};

// clang-format off
inline constexpr FieldInfo kFields[] = {
    {Field::InPort,    "in_port",    Syntax::PortName,         8, trait::kReadOnly,                    kWordTag,   0,                {{{kWordInPort, 0, 8}}}},
    {Field::SrcMac,    "src_mac",    Syntax::Mac,             48, trait::kWritable,                    kWordTag,   0,                {{{kWordSrcMac, 0, 32}, {kWordMacTails, 0, 16}}}},
    {Field::DstMac,    "dst_mac",    Syntax::Mac,             48, trait::kWritable,                    kWordTag,   0,                {{{kWordDstMac, 0, 32}, {kWordMacTails, 16, 16}}}},
    {Field::EthType,   "eth_type",   Syntax::EtherType,       16, trait::kReadOnly,                    kWordLink,  link::kHasType,   {{{kWordLink, 0, 16}}}},
    {Field::VlanId,    "vlan_id",    Syntax::Number,          12, trait::kWritable,                    kWordLink,  link::kVlan,      {{{kWordVlans, 16, 12}}}},
    {Field::VlanPrio,  "vlan_prio",  Syntax::Number,           3, trait::kWritable,                    kWordLink,  link::kVlan,      {{{kWordVlans, 29, 3}}}},
    {Field::CvlanId,   "cvlan_id",   Syntax::Number,          12, trait::kWritable,                    kWordLink,  link::kInnerVlan, {{{kWordVlans, 0, 12}}}},
    {Field::MplsLabel, "mpls_label", Syntax::Number,          20, trait::kWritable,                    kWordLink,  link::kMpls,      {{{kWordMpls, 12, 20}}}},
    {Field::SrcIp,     "src_ip",     Syntax::IpAddress,       32, trait::kWritable | trait::kInTuple,  kWordTag,   tag::kIp,         {{{kWordSrc0, 0, 32}, {kWordSrc1, 0, 32}, {kWordSrc2, 0, 32}, {kWordSrc3, 0, 32}}}},
    {Field::DstIp,     "dst_ip",     Syntax::IpAddress,       32, trait::kWritable | trait::kInTuple,  kWordTag,   tag::kIp,         {{{kWordDst0, 0, 32}, {kWordDst1, 0, 32}, {kWordDst2, 0, 32}, {kWordDst3, 0, 32}}}},
    {Field::IpProto,   "ip_proto",   Syntax::Protocol,         8, trait::kReadOnly,                    kWordTag,   tag::kIp,         {{{kWordTag, 0, 8}}}},
    {Field::IpTos,     "ip_tos",     Syntax::Tos,              8, trait::kWritable,                    kWordTag,   tag::kIp,         {{{kWordIp, 8, 8}}}},
    {Field::IpTtl,     "ip_ttl",     Syntax::Number,           8, trait::kWritable,                    kWordTag,   tag::kIp,         {{{kWordIp, 0, 8}}}},
    {Field::IpFlags,   "ip_flags",   Syntax::FragmentFlags,    4, trait::kReadOnly,                    kWordTag,   tag::kIp,         {{{kWordIpMore, 20, 2}, {kWordTag, 8, 2}}}},
    {Field::SrcPort,   "src_port",   Syntax::TransportPort,   16, trait::kWritable | trait::kInTuple,  kWordTag,   tag::kPorts,      {{{kWordPorts, 16, 16}}}},
    {Field::DstPort,   "dst_port",   Syntax::TransportPort,   16, trait::kWritable | trait::kInTuple,  kWordTag,   tag::kPorts,      {{{kWordPorts, 0, 16}}}},
    {Field::TcpFlags,  "tcp_flags",  Syntax::TcpFlags,        12, trait::kReadOnly | trait::kSettable, kWordTag,   tag::kTcp,        {{{kWordTransport, 0, 12}}}},
    {Field::IcmpType,  "icmp_type",  Syntax::IcmpType,         8, trait::kWritable,                    kWordTag,   tag::kIcmp,       {{{kWordTransport, 8, 8}}}},
    {Field::IcmpCode,  "icmp_code",  Syntax::Number,           8, trait::kWritable,                    kWordTag,   tag::kIcmp,       {{{kWordTransport, 0, 8}}}},
    {Field::ArpOp,     "arp_op",     Syntax::ArpOperation,    16, trait::kWritable,                    kWordTag,   tag::kArp,        {{{kWordTransport, 0, 16}}}},
    {Field::ArpSip,    "arp_sip",    Syntax::Ipv4Address,     32, trait::kWritable,                    kWordTag,   tag::kArp,        {{{kWordSrc0, 0, 32}}}},
    {Field::ArpTip,    "arp_tip",    Syntax::Ipv4Address,     32, trait::kWritable,                    kWordTag,   tag::kArp,        {{{kWordDst0, 0, 32}}}},
    {Field::PktLen,    "pkt_len",    Syntax::Number,          32, trait::kReadOnly,                    kWordTag,   0,                {{{kWordLength, 0, 32}}}},
    {Field::Mark,      "mark",       Syntax::Number,          32, trait::kSettable | trait::kSetInXdp, kWordTag,   0,                {{{kWordMark, 0, 32}}}},
    {Field::EncKeyId,  "enc_key_id", Syntax::Number,          32, 0,                                   kWordNotes, note::kTunnelKey, {{{kWordTunnelKey, 0, 32}}}},
    {Field::CtState,   "ct_state",   Syntax::ConnectionState,  8, 0,                                   kWordTag,   0,                {{{kWordNotes, 0, 8}}}},
    {Field::IpLen,     "ip_len",     Syntax::Number,          16, trait::kReadOnly,                    kWordTag,   tag::kIp,         {{{kWordIp, 16, 16}}}},
    {Field::Ipv6Label, "ipv6_label", Syntax::Number,          20, trait::kReadOnly | trait::kSettable, kWordTag,   tag::kIpv6,       {{{kWordIpMore, 0, 20}}}},
    {Field::PppoeSid,  "pppoe_sid",  Syntax::Number,          16, trait::kReadOnly,                    kWordLink,  link::kPppoe,     {{{kWordMpls, 16, 16}}}},
    {Field::PppProto,  "ppp_proto",  Syntax::PppProtocol,     16, trait::kReadOnly,                    kWordLink,  link::kPppoe,     {{{kWordMpls, 0, 16}}}},
    {Field::VlanProto, "vlan_proto", Syntax::TagKind,          2, trait::kReadOnly,                    kWordLink,  link::kVlan,      {{{kWordLink, link::kTagKindShift, 2}}}},
};
// clang-format on

inline constexpr unsigned kFieldCount = std::size(kFields);

constexpr const FieldInfo& field_info(Field field) { return kFields[static_cast<unsigned>(field)]; }
constexpr bool is_note(Field field) { return !field_info(field).has(trait::kInFrame); }

// The bits of `ip_flags`. An exact value or a range speaks of the first two alone, and the others take a
// mask.
inline constexpr unsigned kFlagFragment = 1;
inline constexpr unsigned kFlagFirstFragment = 2;
inline constexpr unsigned kFlagDontFragment = 4;  // never in IPv6
inline constexpr unsigned kFlagLastFragment = 8;  // a later fragment with no more behind it

}  // namespace weir
