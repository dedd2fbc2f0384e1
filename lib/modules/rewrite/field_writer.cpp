#include "weir/modules/rewrite/field_writer.h"

#include "weir/packet/ether.h"
#include "weir/packet/field_bits.h"
#include "weir/packet/first_fragment.h"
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

// One field of some packets, to be given the term's value.
struct Writing {
  Burst& burst;
  PacketMask packets;
  const Term& term;
  Drops& drops;

  NewBits bits(unsigned shift = 0) const { return {term, shift}; }
};

template <class Edit>
void edit_each_with(const Writing& to, uint32_t tag_bits, Edit edit) {
  Burst& burst = to.burst;
  for (const unsigned i : Bits(to.packets)) {
    HeaderEditor packet(burst, i);
    if (packet.has(tag_bits)) edit(packet, i);
  }
}

template <unsigned Offset>
void write_mac(const Writing& to) {
  uint8_t* const* const frames = to.burst.data;
  // A word of eight bytes from either address ends inside the Ethernet header.
  const uint64_t value = __builtin_bswap64(static_cast<uint64_t>(to.term.first) << 16);
  const uint64_t kept = ~__builtin_bswap64(static_cast<uint64_t>(to.term.second) << 16);
  if (to.term.form == Term::Form::Exact) {
    for (const unsigned i : Bits(to.packets)) std::memcpy(frames[i] + Offset, &value, ether::kMacSize);
    return;
  }
  for (const unsigned i : Bits(to.packets)) {
    const uint64_t merged = (load_unaligned<uint64_t>(frames[i] + Offset) & kept) | value;
    std::memcpy(frames[i] + Offset, &merged, ether::kMacSize);
  }
}

template <unsigned TagIndex, unsigned Shift>
void write_vlan(const Writing& to) {
  constexpr unsigned kAt = ether::kHeaderSize + 4 * TagIndex;
  const NewBits bits = to.bits(Shift);
  const Burst& burst = to.burst;
  for (const unsigned i : Bits(to.packets)) {
    if (burst.offsets[i].behind_tags() > kAt)
      store_be16(burst.data[i] + kAt, bits.over(load_be16(burst.data[i] + kAt)));
  }
}

template <HeaderEditor::Side Side>
void write_address(const Writing& to) {
  const Term& term = to.term;
  const auto changed = [&](uint32_t word, unsigned shift) {
    return (word & ~static_cast<uint32_t>(term.second >> shift)) | static_cast<uint32_t>(term.first >> shift);
  };
  if (!term.ipv6) {
    return edit_each_with(to, tag::kIp, [bits = to.bits()](HeaderEditor& packet, unsigned /*i*/) {
      if (!packet.is_ipv6()) packet.set_address(Side, {bits.over(packet.address(Side)[0])});
    });
  }
  edit_each_with(to, tag::kIpv6, [&](HeaderEditor& packet, unsigned /*i*/) {
    const AddressWords old = packet.address(Side);
    packet.set_address(Side,
                       {changed(old[0], 96), changed(old[1], 64), changed(old[2], 32), changed(old[3], 0)});
  });
}

template <HeaderEditor::Side Side>
void write_port(const Writing& to) {
  for (const unsigned i : Bits(to.packets & to.burst.followers)) {
    FirstFragment* const first = first_fragment_of(to.burst, i);
    if (first != nullptr && first->has(tag::kPorts))
      store_be16(first->start + size_t{2} * Side, to.bits().over(load_be16(first->start + size_t{2} * Side)));
  }
  edit_each_with(to, tag::kPorts, [&to, bits = to.bits()](HeaderEditor& packet, unsigned i) {
    if (!packet.set_port(Side, bits.over(load_be16(packet.transport() + 2 * Side))))
      to.drops.add(i, DropCause::CannotRewrite);
  });
}

template <uint32_t TagBits, unsigned Offset, unsigned Shift>
void write_transport(const Writing& to) {
  edit_each_with(to, TagBits, [bits = to.bits(Shift)](HeaderEditor& packet, unsigned /*i*/) {
    packet.set_transport_half(Offset, bits.over(load_be16(packet.transport() + Offset)));
  });
}

template <unsigned Offset>
void write_arp(const Writing& to) {
  edit_each_with(to, tag::kArp, [bits = to.bits()](HeaderEditor& packet, unsigned /*i*/) {
    store_be32(packet.network() + Offset, bits.over(load_be32(packet.network() + Offset)));
  });
}

void write_mpls_label(const Writing& to) {
  edit_each_with(to, 0, [bits = to.bits(12)](HeaderEditor& packet, unsigned /*i*/) {
    if (ether::is_mpls(packet.ether_type()))
      store_be32(packet.behind_tags(), bits.over(load_be32(packet.behind_tags())));
  });
}

void write_tos(const Writing& to) {
  edit_each_with(to, tag::kIp, [bits = to.bits()](HeaderEditor& packet, unsigned /*i*/) {
    packet.set_tos(bits.over(packet.tos()));
  });
}

void write_ttl(const Writing& to) {
  edit_each_with(to, tag::kIp, [bits = to.bits()](HeaderEditor& packet, unsigned /*i*/) {
    packet.set_ttl(bits.over(packet.ttl()));
  });
}

void write_ipv6_label(const Writing& to) {
  edit_each_with(to, tag::kIpv6, [bits = to.bits()](HeaderEditor& packet, unsigned /*i*/) {
    packet.set_ipv6_label(bits.over(packet.ipv6_label()));
  });
}

void write_mark(const Writing& to) {
  const NewBits bits = to.bits();
  uint32_t* const marks = to.burst.key.word[kWordMark];
  for (const unsigned i : Bits(to.packets)) marks[i] = bits.over(marks[i]);
}

struct Writer {
  Field field;
  void (*write)(const Writing&);
};

constexpr Writer kWriters[] = {{Field::SrcMac, write_mac<ether::kMacSize>},
                               {Field::DstMac, write_mac<0>},
                               {Field::VlanId, write_vlan<0, 0>},
                               {Field::VlanPrio, write_vlan<0, 13>},
                               {Field::CvlanId, write_vlan<1, 0>},
                               {Field::MplsLabel, write_mpls_label},
                               {Field::SrcIp, write_address<HeaderEditor::Source>},
                               {Field::DstIp, write_address<HeaderEditor::Destination>},
                               {Field::IpTos, write_tos},
                               {Field::IpTtl, write_ttl},
                               {Field::SrcPort, write_port<HeaderEditor::Source>},
                               {Field::DstPort, write_port<HeaderEditor::Destination>},
                               {Field::TcpFlags, write_transport<tag::kTcp, 12, 0>},
                               {Field::IcmpType, write_transport<tag::kIcmp, 0, 8>},
                               {Field::IcmpCode, write_transport<tag::kIcmp, 0, 0>},
                               {Field::ArpOp, write_arp<4>},
                               {Field::ArpSip, write_arp<14>},
                               {Field::ArpTip, write_arp<24>},
                               {Field::Mark, write_mark},
                               {Field::Ipv6Label, write_ipv6_label}};
static_assert(std::ranges::equal(kWriters, kFieldsWith<trait::kSettable>, {}, &Writer::field),
              "each field that is kSettable needs a writer, in the order of the fields");

constexpr auto kWriterByField = [] {
  std::array<void (*)(const Writing&), kFieldCount> table{};
  for (const Writer& writer : kWriters) table[static_cast<unsigned>(writer.field)] = writer.write;
  return table;
}();

}  // namespace

void write_field(Burst& burst, PacketMask packets, const Term& term, Drops& drops) noexcept {
  kWriterByField[static_cast<unsigned>(term.field)]({burst, packets, term, drops});
}

}  // namespace weir
