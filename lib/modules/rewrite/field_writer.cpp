#include "weir/modules/rewrite/field_writer.h"

#include "weir/packet/ether.h"
#include "weir/packet/header_editor.h"

namespace weir {
namespace {

// A value under a mask, moved to its place in a word.
struct NewBits {
  uint32_t value;
  uint32_t mask;

  NewBits(const Term& term, unsigned shift)
      : value(static_cast<uint32_t>(term.first) << shift),
        mask(static_cast<uint32_t>(term.second) << shift) {}
  uint32_t over(uint32_t old) const { return (old & ~mask) | value; }
};

template <class Edit>
void edit_each_with(Burst& burst, PacketMask packets, uint32_t tag_bits, Edit edit) {
  for (const unsigned i : Bits(packets)) {
    HeaderEditor packet(burst, i);
    if (packet.has(tag_bits)) edit(packet, i);
  }
}

void write_mac(Burst& burst, PacketMask packets, const Term& term, unsigned offset) {
  // A word of eight bytes from either address ends inside the Ethernet header.
  const uint64_t value = __builtin_bswap64(static_cast<uint64_t>(term.first) << 16);
  const uint64_t kept = ~__builtin_bswap64(static_cast<uint64_t>(term.second) << 16);
  if (term.form == Term::Form::Exact) {
    for (const unsigned i : Bits(packets)) std::memcpy(burst.data[i] + offset, &value, ether::kMacSize);
    return;
  }
  for (const unsigned i : Bits(packets)) {
    const uint64_t merged = (load_unaligned<uint64_t>(burst.data[i] + offset) & kept) | value;
    std::memcpy(burst.data[i] + offset, &merged, ether::kMacSize);
  }
}

void write_vlan(Burst& burst, PacketMask packets, NewBits bits, unsigned tag_index) {
  const unsigned at = ether::kHeaderSize + 4 * tag_index;
  for (const unsigned i : Bits(packets)) {
    if (burst.offsets[i].network > at)
      store_be16(burst.data[i] + at, bits.over(load_be16(burst.data[i] + at)));
  }
}

void write_address(Burst& burst, PacketMask packets, const Term& term, HeaderEditor::Side side) {
  const auto changed = [&](uint32_t word, unsigned shift) {
    return (word & ~static_cast<uint32_t>(term.second >> shift)) | static_cast<uint32_t>(term.first >> shift);
  };
  if (!term.ipv6) {
    return edit_each_with(burst, packets, tag::kIp,
                          [side, bits = NewBits(term, 0)](HeaderEditor& packet, unsigned /*i*/) {
                            if (!packet.is_ipv6())
                              packet.set_address(side, {bits.over(packet.address(side)[0])});
                          });
  }
  edit_each_with(burst, packets, tag::kIp | tag::kIpv6, [&](HeaderEditor& packet, unsigned /*i*/) {
    const AddressWords old = packet.address(side);
    packet.set_address(side,
                       {changed(old[0], 96), changed(old[1], 64), changed(old[2], 32), changed(old[3], 0)});
  });
}

void write_port(Burst& burst, PacketMask packets, NewBits bits, HeaderEditor::Side side, Drops& drops) {
  edit_each_with(burst, packets, tag::kPorts, [&](HeaderEditor& packet, unsigned i) {
    if (!packet.set_port(side, bits.over(load_be16(packet.transport() + 2 * side))))
      drops.add(i, DropCause::CannotRewrite);
  });
}

void write_transport(Burst& burst, PacketMask packets, NewBits bits, uint32_t tag_bits, unsigned offset) {
  edit_each_with(burst, packets, tag_bits, [&](HeaderEditor& packet, unsigned /*i*/) {
    packet.set_transport_half(offset, bits.over(load_be16(packet.transport() + offset)));
  });
}

void write_arp(Burst& burst, PacketMask packets, NewBits bits, unsigned offset) {
  edit_each_with(burst, packets, tag::kArp, [&](HeaderEditor& packet, unsigned /*i*/) {
    store_be32(packet.network() + offset, bits.over(load_be32(packet.network() + offset)));
  });
}

void write_label(Burst& burst, PacketMask packets, NewBits bits) {
  edit_each_with(burst, packets, 0, [&](HeaderEditor& packet, unsigned /*i*/) {
    if (ether::is_mpls(packet.ether_type()))
      store_be32(packet.network(), bits.over(load_be32(packet.network())));
  });
}

}  // namespace

bool can_set(Field field) {
  constexpr Field kFixed[] = {Field::InPort, Field::EthType,  Field::IpProto, Field::IpFlags,
                              Field::PktLen, Field::EncKeyId, Field::CtState};
  return std::find(std::begin(kFixed), std::end(kFixed), field) == std::end(kFixed);
}

void write_field(Burst& burst, PacketMask packets, const Term& term, Drops& drops) noexcept {
  const NewBits low(term, 0);
  switch (term.field) {
    case Field::DstMac:
      return write_mac(burst, packets, term, 0);
    case Field::SrcMac:
      return write_mac(burst, packets, term, ether::kMacSize);
    case Field::VlanId:
      return write_vlan(burst, packets, low, 0);
    case Field::VlanPrio:
      return write_vlan(burst, packets, {term, 13}, 0);
    case Field::CvlanId:
      return write_vlan(burst, packets, low, 1);
    case Field::MplsLabel:
      return write_label(burst, packets, {term, 12});
    case Field::SrcIp:
      return write_address(burst, packets, term, HeaderEditor::Source);
    case Field::DstIp:
      return write_address(burst, packets, term, HeaderEditor::Destination);
    case Field::IpTos:
      return edit_each_with(burst, packets, tag::kIp, [&](HeaderEditor& packet, unsigned /*i*/) {
        packet.set_tos(low.over(packet.tos()));
      });
    case Field::IpTtl:
      return edit_each_with(burst, packets, tag::kIp, [&](HeaderEditor& packet, unsigned /*i*/) {
        packet.set_ttl(low.over(packet.ttl()));
      });
    case Field::SrcPort:
      return write_port(burst, packets, low, HeaderEditor::Source, drops);
    case Field::DstPort:
      return write_port(burst, packets, low, HeaderEditor::Destination, drops);
    case Field::TcpFlags:
      return write_transport(burst, packets, low, tag::kTcp, 12);
    case Field::IcmpType:
      return write_transport(burst, packets, {term, 8}, tag::kIcmp, 0);
    case Field::IcmpCode:
      return write_transport(burst, packets, low, tag::kIcmp, 0);
    case Field::ArpOp:
      return write_arp(burst, packets, low, 4);
    case Field::ArpSip:
      return write_arp(burst, packets, low, 14);
    case Field::ArpTip:
      return write_arp(burst, packets, low, 24);
    case Field::Mark:
      for (const unsigned i : Bits(packets))
        burst.key.word[kWordMark][i] = low.over(burst.key.word[kWordMark][i]);
      return;
    default:
      return;
  }
}

}  // namespace weir
