// What a u32 rule says, and its encoding, which is stored and sent on the control socket. Numbers are
// big-endian, and a name is a length byte and that much text:
//
//   version:u8  flags:u8  eth_type:u16  table:name  [bucket:u8]
//   [link:name  [place mask:u32 last_bucket:u8]  [at:i16 mask:u16 shift:u8 plus:u16]]
//   (place value:u32 mask:u32)...                        where place is  origin:u8 size:u8 at:i16
#pragma once

#include <compare>
#include <optional>
#include <vector>

#include "weir/base/bytes.h"

namespace weir::u32 {

inline constexpr size_t kMaxKeys = 128;
inline constexpr unsigned kMaxBuckets = 256;
inline constexpr unsigned kMaxDepth = 8;            // of links within links
inline constexpr unsigned kMaxLinksFollowed = 256;  // by one packet in one stage

// What an offset counts from. These numbers travel on the control socket.
enum class Origin : uint8_t {
  Link,
  Network,  // moved on by each `eat` of the links that led here
  Transport,
  Payload,
  NextHeader,  // Network, plus the offset that a link computed
  Ip,          // also inside PPPoE and behind labels, where Network is their start
  // Rules cannot name these.
  EtherType,  // Network, but never moved
  Table,      // not in the packet: the table and bucket that it has reached
};
inline constexpr std::string_view kOriginNames[] = {"link",    "network", "transport",
                                                    "payload", "nexthdr", "ip"};

// One, two or four bytes of a packet, read as a big-endian number.
struct Place {
  Origin origin = Origin::Network;
  uint8_t size = 4;
  int16_t at = 0;

  uint32_t all_bits() const { return ~0U >> (32 - 8 * size); }
  auto operator<=>(const Place&) const = default;
};

struct Key {
  Place place;
  uint32_t value = 0;  // has no bits outside the mask
  uint32_t mask = 0;
};

// The bucket is the masked word, shifted down to the mask's lowest bit, modulo the divisor.
struct HashKey {
  Place place;
  uint32_t mask = 0;
  unsigned divisor = kMaxBuckets;
};

// (The 16 bits at `at` & mask) >> shift, plus `plus`, rounded up to a multiple of four. With no mask, the
// packet is not read.
struct Offset {
  int16_t at = 0;
  uint16_t mask = 0;
  uint8_t shift = 0;
  uint16_t plus = 0;
};

struct Link {
  std::optional<HashKey> hash_key;
  std::optional<Offset> offset;
  bool eats = false;
  bool has_verdict = false;  // the rule itself wins if nothing in the table does
};

// The names are views of whatever the match was read from.
struct Match {
  std::vector<Key> keys;
  uint16_t eth_type = 0;  // 0 for any
  std::optional<bool> tagged;
  std::string_view table;  // empty for the stage's own
  std::optional<uint8_t> bucket;
  std::string_view linked_table;
  std::optional<Link> link;
};

constexpr bool names_a_tag(uint16_t eth_type) {
  return eth_type == 0x8100 || eth_type == 0x88a8 || eth_type == 0x9100;
}

void encode(const Match& match, Bytes& out);

// Overwrites `match`. Throws InputError if the bytes are damaged or no packet could match.
void decode(ByteView bytes, Match& match);

// Whether the two ask for different values of one bit.
bool contradict(const Key& left, const Key& right);

// Whether it reads from the transport header or the payload, in frames of a type that has neither.
bool reads_behind_ip_in_other_frames(const Match& match);

}  // namespace weir::u32
