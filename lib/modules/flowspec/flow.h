// What a FlowSpec route matches: the NLRI of RFC 8955 and 8956. Any thread may use all of this.
#pragma once

#include <string>
#include <vector>

#include "weir/packet/match.h"

namespace weir::flowspec {

enum class Afi : uint8_t { Ipv4 = 1, Ipv6 = 2 };

// A byte for the Afi, and then the components as they came, without their length. It need not be sound.
using Nlri = Bytes;

inline Nlri make_nlri(Afi afi, ByteView components) { return static_cast<char>(afi) + Bytes(components); }
inline Afi afi_of(ByteView nlri) { return static_cast<Afi>(nlri.front()); }

enum class ComponentType : uint8_t {
  Destination = 1,
  Source,
  Protocol,
  Port,
  DestinationPort,
  SourcePort,
  IcmpType,
  IcmpCode,
  TcpFlags,
  Length,
  Dscp,
  Fragment,
  FlowLabel
};

// The bits of an operator.
namespace op {
inline constexpr uint8_t kEnd = 0x80;
inline constexpr uint8_t kAnd = 0x40;
inline constexpr unsigned kSizeShift = 4;
inline constexpr uint8_t kLess = 4;
inline constexpr uint8_t kGreater = 2;
inline constexpr uint8_t kEqual = 1;
inline constexpr uint8_t kNot = 2;  // this and the next are for bitmasks
inline constexpr uint8_t kAll = 1;
}  // namespace op

namespace fragment {
inline constexpr unsigned kDont = 1;
inline constexpr unsigned kLater = 2;  // the RFC's IsF
inline constexpr unsigned kFirst = 4;
inline constexpr unsigned kLast = 8;
}  // namespace fragment

struct Operation {
  uint8_t bits = 0;    // without kEnd, the size and what is reserved
  uint64_t value = 0;  // without what is reserved
};

struct Component {
  ComponentType type = ComponentType::Destination;

  // Of a prefix, which compares the address's bits from `offset` up to `length`.
  FieldValue address = 0;
  FieldValue mask = 0;
  unsigned length = 0;
  unsigned offset = 0;

  // Of the others.
  std::vector<Operation> operations;
  Bytes encoded;  // the operations as they came

  bool is_prefix() const { return type <= ComponentType::Source; }
  bool is_bitmask() const { return type == ComponentType::TcpFlags || type == ComponentType::Fragment; }
  bool holds(uint64_t data) const;  // by the operations
};

struct Flow {
  // Throws InputError if the NLRI is malformed.
  explicit Flow(ByteView nlri);

  const Component* find(ComponentType type) const;

  bool ipv6 = false;
  std::vector<Component> components;
};

// Keys compare as the routes win (RFC 8955, 5.1), and are equal only for the same NLRI. Malformed ones come
// last.
Bytes order_key(ByteView nlri);

// Such as "dst 203.0.113.0/24 proto udp sport 123 length 400..1500". A malformed one is in hexadecimal.
std::string flow_text(ByteView nlri);

std::string prefix_text(const Component& prefix, bool ipv6);
std::string hex_text(ByteView bytes);

}  // namespace weir::flowspec
