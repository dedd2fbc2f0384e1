#include "weir/packet/kinds.h"

#include "weir/packet/ether.h"
#include "weir/packet/spans.h"

namespace weir {
namespace {

PacketKinds kinds_of_ether_types(const Term& term) {
  PacketKinds found = 0;
  if (term.holds(0x0800)) found |= kinds::kIpv4 & kinds::kBare;
  if (term.holds(0x86dd)) found |= kinds::kIpv6 & kinds::kBare;
  if (term.holds(0x0806)) found |= kinds::kArp | kinds::kOtherArp;
  if (term.holds(0x8847) || term.holds(0x8848)) found |= kinds::kMpls;
  if (term.holds(ether::kPppoe)) found |= kinds::kPppoe;
  const bool vlan = term.holds(0x8100) || term.holds(0x88a8) || term.holds(0x9100);
  if (term.form == Term::Form::Exact && (found != 0 || vlan)) return found;
  return term.highest() >= 0x600 ? found | kinds::kOtherType : found;
}

PacketKinds kinds_of_ppp_protocols(const Term& term) {
  if (term.holds(ppp::kMpls) || term.holds(ppp::kMplsMulticast)) return kinds::kPppoe;
  const PacketKinds ip =
      (term.holds(ppp::kIpv4) ? kinds::kIpv4 : 0) | (term.holds(ppp::kIpv6) ? kinds::kIpv6 : 0);
  return (kinds::kPppoe & ip) | (term.form == Term::Form::Exact && ip != 0 ? 0 : kinds::kOtherPppoe);
}

PacketKinds kinds_of_protocols(const Term& term) {
  if (term.form == Term::Form::Exact) return kinds::of_protocol(static_cast<unsigned>(term.first));
  PacketKinds found = 0;
  for (unsigned protocol = 0; protocol < 256; ++protocol) {
    if (term.holds(protocol)) found |= kinds::of_protocol(protocol);
  }
  return found;
}

PacketKinds kinds_of_fragment_flags(const Term& term) {
  constexpr struct {
    unsigned flags;
    PacketKinds kinds;
  } kStates[] = {{0, kinds::kWhole},
                 {kFlagFragment | kFlagFirstFragment, kinds::kFirstFragment},
                 {kFlagFragment, kinds::kLaterFragment},
                 {kFlagFragment | kFlagLastFragment, kinds::kLaterFragment}};
  PacketKinds found = 0;
  for (const auto& state : kStates) {
    if (term.holds(state.flags)) found |= state.kinds;
    if (term.holds(state.flags | kFlagDontFragment)) found |= state.kinds & kinds::kIpv4;
  }
  return found;
}

// Takes out the kinds whose headers alone are longer.
PacketKinds kinds_no_longer_than(FieldValue length) {
  constexpr PacketKinds kTcpHeader = kinds::kTcp & kinds::kWithPorts;
  constexpr struct {
    unsigned bytes;
    PacketKinds kinds;
  } kShortest[] = {{14, kinds::kAll},      {18, kinds::kMpls}, {34, kinds::kIpv4},
                   {38, kinds::kWithIcmp}, {42, kinds::kArp},  {42, kinds::kWithPorts},
                   {54, kinds::kIpv6},     {54, kTcpHeader},   {74, kTcpHeader & kinds::kIpv6}};
  PacketKinds found = kinds::kAll;
  for (const auto& shortest : kShortest) {
    if (length < shortest.bytes) found &= ~shortest.kinds;
  }
  return found;
}

PacketKinds kinds_meeting_each_field(ByteView match) {
  PacketKinds found = kinds::kAll;
  for (const std::vector<Term>& terms : terms_by_field(match)) found &= kinds_meeting(terms);
  return found;
}

}  // namespace

PacketKinds kinds_meeting(const Term& term) {
  switch (term.field) {
    case Field::EthType:
      return kinds::kAll & kinds_of_ether_types(term);
    case Field::SrcIp:
    case Field::DstIp:
      if (term.names_set()) return kinds::kAll & kinds::kIp;
      return kinds::kAll & (term.ipv6 ? kinds::kIpv6 : kinds::kIpv4);
    case Field::IpProto:
      return kinds::kAll & kinds_of_protocols(term);
    case Field::IpFlags:
      return kinds::kAll & kinds_of_fragment_flags(term);
    case Field::PppProto:
      return kinds_of_ppp_protocols(term);
    case Field::PktLen:
      return kinds_no_longer_than(term.highest());
    case Field::IpLen:
      return kinds::kIp & kinds_no_longer_than(ether::kHeaderSize + term.highest());
    default:
      return kinds::with_field(field_info(term.field));
  }
}

PacketKinds kinds_meeting(std::span<const Term> terms) {
  if (!terms.empty() && terms.front().negated) return kinds_meeting(complement(terms));
  PacketKinds found = 0;
  for (const Term& term : terms) found |= kinds_meeting(term);
  return found;
}

// Only a match with a negation makes it allocate.
PacketKinds kinds_meeting(ByteView match) {
  PacketKinds earlier = kinds::kAll;
  PacketKinds current = kinds::kAll;
  unsigned field = kFieldCount;
  Term term;
  for (TermReader reader(match); reader.next(term);) {
    if (term.negated) return kinds_meeting_each_field(match);
    if (static_cast<unsigned>(term.field) != field) {
      field = static_cast<unsigned>(term.field);
      earlier &= current;
      current = 0;
    }
    current |= kinds_meeting(term);
  }
  return earlier & current;
}

}  // namespace weir
