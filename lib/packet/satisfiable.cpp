#include "weir/packet/satisfiable.h"

#include <fmt/core.h>

#include <array>

#include "weir/base/error.h"
#include "weir/packet/kinds.h"
#include "weir/packet/spans.h"

namespace weir {
namespace {

constexpr auto kKindsByProtocol = [] {
  std::array<PacketKinds, 256> table{};
  for (unsigned protocol = 0; protocol < table.size(); ++protocol)
    table[protocol] = kinds::of_protocol(protocol);
  return table;
}();

// Accepts the usual five-tuple without decoding its values. False means only that a closer look is needed.
bool is_sound_five_tuple(ByteView match) {
  constexpr auto kExact = static_cast<uint8_t>(Term::Form::Exact);
  constexpr auto kMasked = static_cast<uint8_t>(Term::Form::Masked);
  constexpr auto kRange = static_cast<uint8_t>(Term::Form::Range);
  const auto* const bytes = reinterpret_cast<const uint8_t*>(match.data());
  size_t at = 0;
  const auto next_is = [&](Field field) {
    return at + 2 < match.size() && bytes[at] == static_cast<uint8_t>(field);
  };

  PacketKinds possible = kinds::kAll;
  for (const Field field : {Field::SrcIp, Field::DstIp}) {
    if (!next_is(field)) continue;
    const bool ipv6 = (bytes[at + 1] & 0x80) != 0;
    const unsigned form = bytes[at + 1] & 0x7f;
    if (form > kMasked) return false;
    possible &= ipv6 ? kinds::kIpv6 : kinds::kIpv4;
    at += 2 + ((ipv6 ? 16 : 4) << form);
  }
  if (next_is(Field::IpProto)) {
    if (bytes[at + 1] != kExact) return false;
    possible &= kKindsByProtocol[bytes[at + 2]];
    at += 3;
  }
  for (const Field field : {Field::SrcPort, Field::DstPort}) {
    if (!next_is(field)) continue;
    const unsigned form = bytes[at + 1];
    const size_t end = at + (form == kExact ? 4 : 6);
    if (form > kRange || end > match.size()) return false;
    if (form == kRange && load_be16(bytes + at + 2) > load_be16(bytes + at + 4)) return false;
    possible &= kinds::kWithPorts;
    at = end;
  }
  return at == match.size() && possible != 0;
}

// What a user may not know about a field that is part of a conflict.
std::string_view conflict_hint(Field field) {
  switch (field) {
    case Field::EthType:
      return "; eth_type is the type behind any VLAN tags, from 0x0600 up, and tags go by vlan_id";
    case Field::SrcIp:
    case Field::DstIp:
      return "; a packet is either IPv4 or IPv6, and ARP goes by arp_sip and arp_tip";
    case Field::IpProto:
      return "; ip_proto is the protocol of an IP packet, behind any IPv6 extension headers";
    case Field::IpFlags:
      return "; only IP has fragments, only IPv4 has df, and a first or last fragment is a fragment";
    case Field::SrcPort:
    case Field::DstPort:
      return "; only tcp, udp and sctp have ports, and not in later fragments";
    case Field::TcpFlags:
      return "; only tcp has these flags, and not in later fragments";
    case Field::IcmpType:
    case Field::IcmpCode:
      return "; only icmp in IPv4 and icmpv6 in IPv6 have a type and a code, and not in later fragments";
    case Field::PktLen:
      return "; pkt_len counts the whole frame, headers included";
    case Field::IpLen:
      return "; ip_len counts the whole IP packet, headers included";
    case Field::Ipv6Label:
      return "; only IPv6 has a flow label";
    case Field::PppoeSid:
    case Field::PppProto:
      return "; only eth_type pppoe has these, and ppp_proto says what the session carries";
    default:
      return "; they belong to different protocols, so write a rule for each";
  }
}

}  // namespace

bool is_satisfiable(ByteView match) { return is_sound_five_tuple(match) || kinds_meeting(match) != 0; }

Conflict explain_unsatisfiable(ByteView match) {
  std::array<PacketKinds, kFieldCount> allowed;
  allowed.fill(kinds::kAll);
  for (const std::vector<Term>& terms : terms_by_field(match)) {
    const Field field = terms.front().field;
    if (terms.front().negated && complement(terms).empty()) {
      return {field,
              fmt::format("no packet can match this {}; `not` leaves it no value, and a packet that lacks "
                          "the field does not match",
                          field_info(field).name)};
    }
    allowed[static_cast<unsigned>(field)] = kinds_meeting(terms);
  }

  // Leaves out each field that the conflict can do without.
  std::string fields;
  Field last = Field::InPort;
  for (unsigned index = 0; index < kFieldCount; ++index) {
    PacketKinds without = kinds::kAll;
    for (unsigned other = 0; other < kFieldCount; ++other)
      without &= other == index ? without : allowed[other];
    if (without == 0) {
      allowed[index] = kinds::kAll;
    } else {
      last = static_cast<Field>(index);
      fields += fmt::format("{}this {}", fields.empty() ? "" : " together with ", kFields[index].name);
    }
  }
  return {last, fmt::format("no packet can match {}{}", fields, conflict_hint(last))};
}

void require_satisfiable(ByteView match) {
  if (!is_satisfiable(match)) throw InputError(explain_unsatisfiable(match).message);
}

}  // namespace weir
