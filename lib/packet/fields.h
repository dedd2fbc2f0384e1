// The field table: it drives rule files, the wire format, dumps and matching. A new field is one row.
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
};

// `bits` bits of a key word, `shift` bits up from its low end.
struct KeySlice {
  KeyWord word = kWordTag;
  uint8_t shift = 0;
  uint8_t bits = 0;
};

struct FieldInfo {
  std::string_view name;
  Syntax syntax;
  uint8_t bits;  // for an IpAddress, those of IPv4
  // The packet has the field if these bits of that word are set.
  KeyWord presence_word;
  uint32_t presence_bits;
  // Where the value lies, most significant part first. An IPv4 address takes only the first slice.
  std::array<KeySlice, 4> slices;
};

// clang-format off
inline constexpr FieldInfo kFields[] = {
    {"in_port",    Syntax::PortName,       8, kWordTag,  0,                {{{kWordInPort, 0, 8}}}},
    {"src_mac",    Syntax::Mac,           48, kWordTag,  0,                {{{kWordSrcMac, 0, 32}, {kWordMacTails, 0, 16}}}},
    {"dst_mac",    Syntax::Mac,           48, kWordTag,  0,                {{{kWordDstMac, 0, 32}, {kWordMacTails, 16, 16}}}},
    {"eth_type",   Syntax::EtherType,     16, kWordLink, link::kHasType,   {{{kWordLink, 0, 16}}}},
    {"vlan_id",    Syntax::Number,        12, kWordLink, link::kVlan,      {{{kWordVlans, 16, 12}}}},
    {"vlan_prio",  Syntax::Number,         3, kWordLink, link::kVlan,      {{{kWordVlans, 29, 3}}}},
    {"cvlan_id",   Syntax::Number,        12, kWordLink, link::kInnerVlan, {{{kWordVlans, 0, 12}}}},
    {"mpls_label", Syntax::Number,        20, kWordLink, link::kMpls,      {{{kWordMpls, 12, 20}}}},
    {"src_ip",     Syntax::IpAddress,     32, kWordTag,  tag::kIp,         {{{kWordSrc0, 0, 32}, {kWordSrc1, 0, 32}, {kWordSrc2, 0, 32}, {kWordSrc3, 0, 32}}}},
    {"dst_ip",     Syntax::IpAddress,     32, kWordTag,  tag::kIp,         {{{kWordDst0, 0, 32}, {kWordDst1, 0, 32}, {kWordDst2, 0, 32}, {kWordDst3, 0, 32}}}},
    {"ip_proto",   Syntax::Protocol,       8, kWordTag,  tag::kIp,         {{{kWordTag, 0, 8}}}},
    {"ip_tos",     Syntax::Tos,            8, kWordTag,  tag::kIp,         {{{kWordIp, 8, 8}}}},
    {"ip_ttl",     Syntax::Number,         8, kWordTag,  tag::kIp,         {{{kWordIp, 0, 8}}}},
    {"ip_flags",   Syntax::FragmentFlags,  2, kWordTag,  tag::kIp,         {{{kWordTag, 8, 2}}}},
    {"src_port",   Syntax::TransportPort, 16, kWordTag,  tag::kPorts,      {{{kWordPorts, 16, 16}}}},
    {"dst_port",   Syntax::TransportPort, 16, kWordTag,  tag::kPorts,      {{{kWordPorts, 0, 16}}}},
    {"tcp_flags",  Syntax::TcpFlags,      12, kWordTag,  tag::kTcp,        {{{kWordTransport, 0, 12}}}},
    {"icmp_type",  Syntax::IcmpType,       8, kWordTag,  tag::kIcmp,       {{{kWordTransport, 8, 8}}}},
    {"icmp_code",  Syntax::Number,         8, kWordTag,  tag::kIcmp,       {{{kWordTransport, 0, 8}}}},
    {"arp_op",     Syntax::ArpOperation,  16, kWordTag,  tag::kArp,        {{{kWordTransport, 0, 16}}}},
    {"arp_sip",    Syntax::Ipv4Address,   32, kWordTag,  tag::kArp,        {{{kWordSrc0, 0, 32}}}},
    {"arp_tip",    Syntax::Ipv4Address,   32, kWordTag,  tag::kArp,        {{{kWordDst0, 0, 32}}}},
    {"pkt_len",    Syntax::Number,        32, kWordTag,  0,                {{{kWordLength, 0, 32}}}},
    {"mark",       Syntax::Number,        32, kWordTag,  0,                {{{kWordMark, 0, 32}}}},
    {"enc_key_id", Syntax::Number,        32, kWordNotes, note::kTunnelKey, {{{kWordTunnelKey, 0, 32}}}},
    {"ct_state",   Syntax::ConnectionState, 8, kWordTag, 0,                {{{kWordNotes, 0, 8}}}},
};
// clang-format on

inline constexpr unsigned kFieldCount = std::size(kFields);
static_assert(kFieldCount == static_cast<unsigned>(Field::CtState) + 1);

// The first fields are those of the frame as it arrived. The others are notes, which only a worker can know.
inline constexpr unsigned kFrameFields = static_cast<unsigned>(Field::Mark);
constexpr bool is_note(Field field) { return static_cast<unsigned>(field) >= kFrameFields; }

constexpr const FieldInfo& field_info(Field field) { return kFields[static_cast<unsigned>(field)]; }

// The two bits of `ip_flags`.
inline constexpr unsigned kFlagFragment = 1;
inline constexpr unsigned kFlagFirstFragment = 2;

}  // namespace weir
