// The Internet checksum (RFC 1071), and how to keep it right when a field changes (RFC 1624). A ones'
// complement sum does not depend on byte order, so words are added as they lie in memory.
#pragma once

#include <cstddef>

#include "weir/base/bytes.h"

namespace weir {

class Checksum {
 public:
  // Only the last part may have an odd size.
  Checksum& add(const void* bytes, size_t size) noexcept {
    const auto* at = static_cast<const uint8_t*>(bytes);
    for (; size >= 4; size -= 4, at += 4) sum_ += load_unaligned<uint32_t>(at);
    if (size >= 2) sum_ += load_unaligned<uint16_t>(at);
    if (size % 2 != 0) sum_ += at[size - 1];
    return *this;
  }
  // Adds a number as it would lie in a packet.
  Checksum& add(uint32_t number) noexcept {
    sum_ += __builtin_bswap32(number);
    return *this;
  }
  // A field of 16 or 32 bits, at an even offset, changes its value.
  Checksum& change(uint32_t from, uint32_t to) noexcept { return add(~from).add(to); }

  // Whether the bytes added so far hold their own right checksum.
  bool is_valid() const noexcept { return folded() == 0xffff; }

  // Writes the checksum of what was added.
  void store(void* field) const noexcept {
    const auto value = static_cast<uint16_t>(~folded());
    std::memcpy(field, &value, sizeof value);
  }
  // In UDP, zero stands for no checksum.
  void store_for_udp(void* field) const noexcept {
    store(field);
    if (load_unaligned<uint16_t>(field) == 0) std::memset(field, 0xff, 2);
  }

  // Makes the changes in a checksum that is there already. One that was wrong stays wrong.
  void update(void* field) const noexcept { resumed(field).store(field); }
  void update_for_udp(void* field) const noexcept {
    if (load_unaligned<uint16_t>(field) != 0) resumed(field).store_for_udp(field);
  }

 private:
  Checksum resumed(const void* field) const noexcept {
    Checksum all = *this;
    all.sum_ += static_cast<uint16_t>(~load_unaligned<uint16_t>(field));
    return all;
  }
  uint16_t folded() const noexcept {
    const auto low = static_cast<uint32_t>(sum_);
    const uint32_t half = low + static_cast<uint32_t>(sum_ >> 32);
    const uint32_t word = half + (half < low ? 1 : 0);
    return static_cast<uint16_t>((word + (word << 16 | word >> 16)) >> 16);
  }

  uint64_t sum_ = 0;
};

// What TCP, UDP and ICMPv6 take from the IP header at `ip`, for a segment of this size.
inline Checksum pseudo_header(const uint8_t* ip, uint32_t protocol, uint32_t size) noexcept {
  Checksum sum;
  (ip[0] >> 4 == 6 ? sum.add(ip + 8, 32) : sum.add(ip + 12, 8)).add(protocol).add(size);
  return sum;
}

// Fills in the checksum of an IPv4 header.
inline void seal_ipv4_header(uint8_t* ip) noexcept {
  store_be16(ip + 10, 0);
  Checksum().add(ip, (ip[0] & 0xfU) * 4).store(ip + 10);
}

}  // namespace weir
