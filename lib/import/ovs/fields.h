// Open vSwitch's fields, under all their spellings.
#pragma once

#include <map>

#include "weir/import/ovs/words.h"
#include "weir/packet/match.h"

namespace weir::ovs {

// Where a value lies. Those below VlanTci are weir's own fields.
enum class Slot : uint8_t {
  VlanTci = 64,
  InnerTag,
  MplsClass,
  MplsTtl,
  Ipv6Source,
  Ipv6Destination,
  TunnelId,
  TunnelDestination,
  CtZone,
  // From here on, they live in bits of the mark.
  PacketMark,
  Metadata,
  Register0,
  Tracked = Register0 + 16,  // has been through ct(table=...)
  Tagged,                    // weir cannot match on the lack of a tag
  BottomLabel,               // flower has no mpls_bos
  Tunnel,                    // 1 for the first tunnel port, and so on
};

constexpr Slot slot_of(Field field) { return static_cast<Slot>(field); }
constexpr bool is_weir_field(Slot slot) { return slot < Slot::VlanTci; }
constexpr bool lives_in_mark(Slot slot) { return slot >= Slot::PacketMark; }

inline constexpr unsigned kTagPresent = 0x1000;  // in VlanTci
inline constexpr unsigned kFragment = 1;         // in IpFlags
inline constexpr unsigned kLaterFragment = 2;
inline constexpr std::string_view kCtFlags[] = {"new", "est", "rel", "rpl", "inv", "trk", "snat", "dnat"};
inline constexpr unsigned kCtNew = 1;
inline constexpr unsigned kCtTracked = 0x20;

// A value under a mask.
struct Masked {
  FieldValue value = 0;
  FieldValue mask = 0;

  void overwrite(const Masked& with) { *this = {(value & ~with.mask) | with.value, mask | with.mask}; }
  bool contradicts(const Masked& other) const { return ((value ^ other.value) & mask & other.mask) != 0; }
  friend bool operator==(const Masked&, const Masked&) = default;
  friend auto operator<=>(const Masked&, const Masked&) = default;
};

using Values = std::map<Slot, Masked>;

// What a flow must match before it may name a field.
enum class Needs : uint8_t { Nothing, Ipv4OrArp, Ipv6, Ip, IpOrArp, Arp, Mpls, Transport, Tcp, Icmp };

struct FieldSpelling {
  enum class Form : uint8_t {
    Number,
    Mac,
    Ipv4,
    Ipv6,
    TcpFlags,
    CtState,
    Fragment,
    Tos,
    VlanId,
    VlanPriority
  };

  Slot slot;
  uint8_t bits;
  Needs needs = Needs::Nothing;
  Form form = Form::Number;
  uint8_t shift = 0;  // within the slot

  // `VALUE` or `VALUE/MASK`, moved to its place in the slot.
  Masked parse(Text text) const;
  Masked place(Masked bits_of_field) const;
};

// Throws InputError if weir has no such field.
FieldSpelling find_spelling(Text name);

// As a YAML scalar. The slot is one of weir's fields, or an IPv6 address.
std::string print_value(Slot slot, Masked bits);
std::string_view weir_name(Slot slot);

}  // namespace weir::ovs
