#pragma once

#include "weir/base/bytes.h"
#include "weir/packet/burst.h"

namespace weir {

// What a later fragment lacks, and takes from the first one of its datagram.
struct FirstFragment {
  static constexpr uint32_t kMostKept = 128;

  uint16_t tags = 0;         // its tag, with the protocol
  uint16_t size = 0;         // of all that it had behind its IP headers
  uint8_t start[kMostKept];  // of that, from the transport header on. Whoever sets a port sets it here too.

  bool has(uint32_t tag_bit) const noexcept { return (tags & tag_bit) != 0; }
  uint32_t kept() const noexcept { return std::min<uint32_t>(size, kMostKept); }
  uint32_t ports() const noexcept { return load_be32(start); }
};

inline bool is_later_fragment(uint32_t tags) noexcept {
  return (tags & (tag::kFragment | tag::kFirstFragment)) == tag::kFragment;
}

// Null unless the packet's outermost header is that of a later fragment whose first one is known.
inline FirstFragment* first_fragment_of(const Burst& burst, unsigned i) noexcept {
  const bool follows = (burst.followers & just_packet(i)) != 0;
  return follows && is_later_fragment(burst.key.word[kWordTag][i]) ? &burst.firsts[i] : nullptr;
}

}  // namespace weir
