#include "tests/support/flower_model.h"

#include <arpa/inet.h>

#include "tests/support/frames.h"
#include "tests/support/terms.h"

namespace weir::test {
namespace {

std::string address_text(FieldValue value, bool ipv6) {
  const Bytes bytes = ipv6 ? big_endian(value >> 64, 8) + big_endian(value, 8) : big_endian(value, 4);
  char text[INET6_ADDRSTRLEN];
  return ::inet_ntop(ipv6 ? AF_INET6 : AF_INET, bytes.data(), text, sizeof text);
}

bool is_ip_address(Field field) { return field == Field::SrcIp || field == Field::DstIp; }

bool term_holds(const Term& term, const ModelPacket& packet) {
  const std::optional<FieldValue>& value = packet[term.field];
  if (!value || (is_ip_address(term.field) && term.ipv6 != packet.ipv6)) return false;
  switch (term.form) {
    case Term::Form::Exact:
      return *value == term.first;
    case Term::Form::Masked:
      return (*value & term.second) == (term.first & term.second);
    case Term::Form::Range:
      return *value >= term.first && *value <= term.second;
    case Term::Form::Name:
      return kModelPorts[static_cast<size_t>(*value)] == term.name;
  }
  return false;
}

}  // namespace

bool ModelMatch::matches(const ModelPacket& packet) const {
  uint32_t named = 0;
  uint32_t met = 0;
  for (const Term& term : terms) {
    const uint32_t bit = 1U << static_cast<unsigned>(term.field);
    if ((named & ~met & ~bit) != 0) return false;
    named |= bit;
    if (term.negated && term_holds(term, packet)) return false;
    if (term.negated ? packet[term.field].has_value() : term_holds(term, packet)) met |= bit;
  }
  return met == named;
}

FieldValue FlowerModel::value(unsigned bits) {
  constexpr FieldValue kScramble = FieldValue{0x9e3779b97f4a7c15} << 64 | 0xd1b54a32d192ed03;
  FieldValue chosen = chance(5) ? ~FieldValue{0} : below(4) * kScramble;
  while (chance(55)) chosen ^= FieldValue{1} << below(bits);
  return chosen & low_bits(bits);
}

ModelPacket FlowerModel::packet(PortIndex in_port) {
  ModelPacket packet;
  const auto draw = [&](Field field) {
    return static_cast<uint64_t>(*(packet[field] = value(field_info(field).bits)));
  };
  const auto draw_address = [&](Field field) {
    return address_text(*(packet[field] = value(packet.ipv6 ? 128 : 32)), packet.ipv6);
  };

  const auto in_session = [&](const Layer& inner) {
    Layer session = pppoe(draw(Field::PppoeSid), inner, chance(30));
    packet[Field::PppProto] = inner.type == 0x0800 ? 0x21 : inner.type == 0x86dd ? 0x57 : inner.type;
    return session;
  };

  Layer network{0x88b5, Bytes(below(40), 'x')};
  if (chance(80)) {
    packet.ipv6 = chance(40);
    const unsigned flags = chance(80) ? 0 : chance(50) ? kFlagFragment : kFlagFragment | kFlagFirstFragment;
    Layer transport{47, Bytes(8, 'x')};
    if (chance(75)) {
      const uint16_t from = draw(Field::SrcPort);
      const uint16_t to = draw(Field::DstPort);
      const Bytes payload(below(300), 'x');
      transport = chance(50)   ? tcp(from, to, draw(Field::TcpFlags), payload)
                  : chance(80) ? udp(from, to, payload)
                               : sctp(from, to);
    } else if (chance(70)) {
      const uint8_t type = draw(Field::IcmpType);
      transport = (packet.ipv6 ? icmpv6 : icmp)(type, draw(Field::IcmpCode));
    }
    if (flags == kFlagFragment) packet.fields = {};
    packet[Field::IpProto] = transport.type;
    const bool is_last = flags == kFlagFragment && chance(50);
    const bool dont_fragment = !packet.ipv6 && chance(flags == 0 ? 60 : 10);
    packet[Field::IpFlags] =
        flags | (is_last ? kFlagLastFragment : 0) | (dont_fragment ? kFlagDontFragment : 0);
    const uint8_t tos = draw(Field::IpTos);
    const uint8_t ttl = draw(Field::IpTtl);
    const std::string source = draw_address(Field::SrcIp);
    const std::string destination = draw_address(Field::DstIp);
    const uint16_t offset = flags == kFlagFragment ? 100 : 0;
    if (packet.ipv6) {
      if (flags != 0) transport = ipv6_fragment(offset, !is_last, transport);
      const uint32_t label = draw(Field::Ipv6Label);
      network =
          ipv6(chance(20) ? extension(0, transport) : transport, {source, destination, tos, ttl, label});
    } else {
      const uint16_t fragment = (dont_fragment ? 0x4000 : 0) | (flags != 0 && !is_last ? 0x2000 : 0) | offset;
      network = ipv4(transport, {source, destination, tos, ttl, fragment, Bytes(chance(20) ? 8 : 0, '\1')});
    }
    packet[Field::IpLen] = network.bytes.size();
    if (chance(6)) {
      network = in_session(network);
    } else if (chance(6)) {
      while (chance(30) && network.bytes.size() < *packet[Field::IpLen] + 40)
        network = mpls(below(1 << 20), network);
      network = mpls(draw(Field::MplsLabel), network);
    }
    if (chance(15)) network.bytes.append(below(20), '\0');  // padding
  } else if (chance(40)) {
    const uint16_t operation = draw(Field::ArpOp);
    const std::string sender = draw_address(Field::ArpSip);
    network = arp(operation, sender, draw_address(Field::ArpTip));
  } else if (chance(60)) {
    network = mpls(draw(Field::MplsLabel), {0, Bytes(4, '\0') + ethernet(ipv4(udp(1, 2)))});
  } else if (chance(30)) {
    network = in_session({0xc021, from_hex("09010004")});
  }

  EthernetHeader header{draw(Field::DstMac), draw(Field::SrcMac)};
  if (chance(30)) {
    const uint64_t priority = draw(Field::VlanPrio);
    header.vlans.push_back(priority << 13 | draw(Field::VlanId));
    if (chance(40)) header.vlans.push_back(draw(Field::CvlanId));
    packet[Field::VlanProto] = header.vlans.size() - 1;
  }
  packet.frame = ethernet(network, header);
  packet[Field::EthType] = network.type;
  packet[Field::InPort] = in_port;
  packet[Field::PktLen] = packet.frame.size();
  return packet;
}

Term FlowerModel::term_around(Field field, bool ipv6, FieldValue around) {
  Term term{field, Term::Form::Exact, ipv6, around};
  if (field == Field::InPort) return {field, Term::Form::Name, false, 0, 0, kModelPorts[around % 2]};
  const FieldValue all = low_bits(term.bits());
  if (chance(40)) return on_all_bits(term);
  term.form = chance(35) ? Term::Form::Range : Term::Form::Masked;
  if (term.form == Term::Form::Masked) {
    term.second = chance(80) ? all & ~low_bits(below(term.bits() + 1)) : value(term.bits());
  } else {
    const auto reach = [&] { return value(term.bits()) & low_bits(below(std::min(term.bits(), 20U) + 1)); };
    term.first = around - std::min(around, reach());
    term.second = around + std::min(all - around, reach());
  }
  return on_all_bits(term);
}

// Negates some values that the packet does not have. False if it drew none.
bool FlowerModel::add_negation(ModelMatch& match, Field field, const ModelPacket& packet) {
  const size_t before = match.terms.size();
  for (uint64_t draws = chance(60) ? 1 : chance(70) ? 3 : 24; draws > 0; --draws) {
    const bool ipv6 = is_ip_address(field) && chance(40);
    Term term = term_around(field, ipv6, value(ipv6 ? 128 : field_info(field).bits));
    term.negated = true;
    if (!term_holds(term, packet)) match.terms.push_back(term);
  }
  return match.terms.size() != before;
}

ModelMatch FlowerModel::match_around(const ModelPacket& packet, unsigned field_percent) {
  ModelMatch match;
  const bool five_tuple = chance(50);
  for (unsigned index = 0; index < kFieldCount; ++index) {
    const auto field = static_cast<Field>(index);
    const bool common =
        is_ip_address(field) || field == Field::IpProto || field == Field::SrcPort || field == Field::DstPort;
    if (!packet[field] || !chance(!five_tuple ? field_percent : common ? 85 : 0)) continue;
    if (chance(12) && add_negation(match, field, packet)) continue;
    match.terms.push_back(term_around(field, is_ip_address(field) && packet.ipv6, *packet[field]));
    for (uint64_t more = chance(88) ? 0 : chance(90) ? 1 + below(2) : 20; more > 0; --more) {
      const bool ipv6 = is_ip_address(field) && chance(40);
      match.terms.push_back(term_around(field, ipv6, value(ipv6 ? 128 : field_info(field).bits)));
    }
  }
  for (const Term& term : match.terms) append_term(match.encoded, term);
  return match;
}

ModelMatch FlowerModel::keyed_match(const ModelPacket& packet, bool astray) {
  ModelMatch match{
      {{.field = Field::SrcMac, .first = astray ? below(uint64_t{1} << 48) : *packet[Field::SrcMac]}}};
  for (const Term& term : match_around(packet, astray ? 5 : 50).terms) {
    if (term.field == Field::IpProto || term.field == Field::DstPort || term.field == Field::IpTtl)
      match.terms.push_back(term);
  }
  for (const Term& term : match.terms) append_term(match.encoded, term);
  return match;
}

std::unique_ptr<Burst> burst_of(std::span<ModelPacket> packets) {
  auto burst = std::make_unique<Burst>();
  for (ModelPacket& packet : packets) {
    const auto size = static_cast<uint32_t>(packet.frame.size());
    burst->in_port = static_cast<PortIndex>(packet[Field::InPort].value_or(0));
    burst->set_frame(burst->size++, reinterpret_cast<uint8_t*>(packet.frame.data()), size, size);
  }
  return burst;
}

}  // namespace weir::test
