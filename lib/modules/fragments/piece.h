// What a fragment says of itself.
#pragma once

#include "weir/base/keyed_hash.h"
#include "weir/packet/burst.h"

namespace weir::fragments {

// A fragment's part of its datagram.
struct Piece {
  uint32_t begin = 0;
  uint32_t end = 0;
  uint16_t at = 0;  // where those bytes start in the frame
  bool is_last = false;
};

// The fragments that must follow their first, because rules read what they lack.
enum class Scope : uint8_t {
  None,
  HiddenProtocols,  // of IPv6 with extension headers in the part that was cut up: later ones name only those
  All
};

struct Fragment {
  // A keyed hash of what names its datagram: addresses, id, protocol, port, VLANs, session and label.
  uint64_t datagram = 0;
  Piece piece;
  uint32_t ends = 0;  // a plain hash of its two addresses
  // It starts inside a TCP header (RFC 1858), or ends behind the longest datagram.
  bool is_impossible = false;
};

// Of a packet whose tag says that it is a fragment.
Fragment read_fragment(Burst& burst, unsigned i, const KeyedHash& hash) noexcept;

// Those of `fragments` that are in `scope`.
PacketMask in_scope(Burst& burst, PacketMask fragments, Scope scope) noexcept;

}  // namespace weir::fragments
