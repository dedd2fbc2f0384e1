#pragma once

#include <netinet/in.h>

#include <bit>
#include <string>

#include "weir/base/keyed_hash.h"
#include "weir/packet/address_words.h"
#include "weir/packet/header_editor.h"
#include "weir/packet/match.h"

namespace weir {
class Report;
}

namespace weir::conntrack {

using Side = HeaderEditor::Side;
inline constexpr Side kSource = HeaderEditor::Source;
inline constexpr Side kDestination = HeaderEditor::Destination;
constexpr Side opposite(Side side) { return side == kSource ? kDestination : kSource; }

// One direction of a connection. An ICMP query has its identifier as the port of the side that asks.
struct Tuple {
  // `kind` is the protocol and these bits.
  static constexpr uint32_t kIpv6 = tag::kIpv6;
  static constexpr uint32_t kQuery = 1U << 16;
  static constexpr uint32_t kAnswer = 1U << 17;
  static constexpr uint32_t kTimestamp = 1U << 18;  // the query is no echo

  std::array<uint64_t, 4> addresses{};  // 32 bits at a time, as source << 32 | destination
  uint32_t ports = 0;                   // source << 16 | destination
  uint32_t kind = 0;

  // Word by word: a tuple that was just written cannot be loaded in wider pieces without a stall.
  bool operator==(const Tuple& other) const noexcept {
    uint64_t different = (ports ^ other.ports) | (kind ^ other.kind) | (addresses[0] ^ other.addresses[0]);
    for (unsigned part = 1; is_ipv6() && part < 4; ++part)
      different |= addresses[part] ^ other.addresses[part];
    return different == 0;
  }

  uint32_t protocol() const noexcept { return kind & tag::kProtocol; }
  bool is_ipv6() const noexcept { return (kind & kIpv6) != 0; }
  bool is_tcp() const noexcept { return protocol() == IPPROTO_TCP; }
  bool is_icmp() const noexcept { return (kind & (kQuery | kAnswer)) != 0; }
  // Whether NAT may change that port. SCTP's checksum would need the whole packet.
  bool has_movable_port(Side side) const noexcept {
    return is_tcp() || protocol() == IPPROTO_UDP || (kind & (side == kSource ? kQuery : kAnswer)) != 0;
  }
  bool has_port(Side side) const noexcept { return has_movable_port(side) || protocol() == IPPROTO_SCTP; }

  AddressWords address(Side side) const noexcept {
    AddressWords words;
    for (unsigned part = 0; part < 4; ++part)
      words[part] = static_cast<uint32_t>(addresses[part] >> (side == kSource ? 32 : 0));
    return words;
  }
  void set_address(Side side, const AddressWords& words) noexcept {
    for (unsigned part = 0; part < 4; ++part) {
      addresses[part] = side == kSource ? uint64_t{words[part]} << 32 | (addresses[part] & UINT32_MAX)
                                        : addresses[part] >> 32 << 32 | words[part];
    }
  }
  uint32_t port(Side side) const noexcept { return side == kSource ? ports >> 16 : ports & 0xffff; }
  void set_port(Side side, uint32_t number) noexcept {
    ports = side == kSource ? number << 16 | (ports & 0xffff) : (ports & 0xffff0000) | number;
  }
  bool differs_at(Side side, const Tuple& other) const noexcept {
    uint64_t changed = uint64_t{port(kSource) != other.port(kSource)} << 32 |
                       uint64_t{port(kDestination) != other.port(kDestination)};
    changed |= addresses[0] ^ other.addresses[0];
    for (unsigned part = 1; is_ipv6() && part < 4; ++part) changed |= addresses[part] ^ other.addresses[part];
    return static_cast<uint32_t>(changed >> (side == kSource ? 32 : 0)) != 0;
  }

  // What an answer to it looks like.
  Tuple inverse() const noexcept {
    return {{std::rotl(addresses[0], 32), std::rotl(addresses[1], 32), std::rotl(addresses[2], 32),
             std::rotl(addresses[3], 32)},
            std::rotl(ports, 16),
            inverse_kind(kind)};
  }
  static constexpr uint32_t inverse_kind(uint32_t kind) noexcept {
    return (kind & (kQuery | kAnswer)) != 0 ? kind ^ (kQuery | kAnswer) : kind;
  }
  uint64_t ports_and_kind() const noexcept { return uint64_t{ports} << 32 | kind; }
};

// For TCP, UDP and SCTP; other protocols but ICMP have the ports 0.
inline Tuple make_tuple(bool ipv6, uint8_t protocol, const AddressWords& source, uint16_t source_port,
                        const AddressWords& destination, uint16_t destination_port) noexcept {
  Tuple tuple{.ports = uint32_t{source_port} << 16 | destination_port,
              .kind = protocol | (ipv6 ? Tuple::kIpv6 : 0)};
  for (unsigned part = 0; part < (ipv6 ? 4 : 1); ++part)
    tuple.addresses[part] = uint64_t{source[part]} << 32 | destination[part];
  return tuple;
}

inline uint64_t hash_tuple(const Tuple& tuple, const KeyedHash& hash) noexcept {
  const auto& [first, second, third, fourth] = tuple.addresses;
  return tuple.is_ipv6() ? hash(first, tuple.ports_and_kind(), second, third, fourth)
                         : hash(first, tuple.ports_and_kind());
}

std::string print_address(const Tuple& tuple, Side side);
std::string print_protocol(const Tuple& tuple);
// Such as "192.0.2.1:1024 > 198.51.100.1:80".
std::string print_tuple(const Tuple& tuple);
// An object with src_ip, src_port, dst_ip and dst_port.
Report tuple_report(const Tuple& tuple);

}  // namespace weir::conntrack
