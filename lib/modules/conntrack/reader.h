// What a packet says of its connection.
#pragma once

#include "weir/modules/conntrack/progress.h"

namespace weir::conntrack {

enum class Shape : uint8_t {
  Untracked,      // not IP, or ICMPv6 that belongs to the link
  Invalid,        // can belong to no connection
  Plain,          // has a tuple of its own
  Error,          // an ICMP error; its tuple is the inverse of the one that it quotes
  LaterFragment,  // has the tuple of its first fragment
};

// Where an ICMP error holds the headers that it quotes, as in IcmpQuote.
struct Quote {
  uint32_t transport = 0;
  uint32_t end = 0;
};

struct Reading {
  Tuple tuple;
  Segment segment;
  Quote quote;
  Shape shape = Shape::Untracked;
};

// The packet is parsed and well formed.
void read_packet(Burst& burst, unsigned packet, Reading& reading) noexcept;

// For a Shape::Error: whether its checksum is wrong, or that of the IPv4 header that it quotes (RFC 5508).
bool is_damaged_error(Burst& burst, unsigned packet) noexcept;

}  // namespace weir::conntrack
