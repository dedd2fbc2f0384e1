// Addresses and prefixes of either family, in the key's words.
#pragma once

#include <compare>

#include "weir/packet/address_text.h"
#include "weir/packet/address_words.h"

namespace weir {

struct IpAddress {
  bool ipv6 = false;
  AddressWords words{};

  unsigned bits() const noexcept { return ipv6 ? 128 : 32; }
  std::string text() const { return ipv6 ? print_ipv6(address_number(words, true)) : print_ipv4(words[0]); }
  auto operator<=>(const IpAddress&) const = default;
};

// The first `length` bits, and zeros.
inline AddressWords leading_bits(AddressWords words, unsigned length) noexcept {
  for (uint32_t& word : words) {
    if (length < 32) word &= ~(UINT32_MAX >> length);
    length -= std::min(length, 32U);
  }
  return words;
}

struct IpPrefix {
  IpAddress address;
  uint8_t length = 0;

  bool contains(const AddressWords& words) const noexcept {
    return leading_bits(words, length) == leading_bits(address.words, length);
  }
  auto operator<=>(const IpPrefix&) const = default;
};

// Not for a table whose keys a stranger chooses freely.
inline uint64_t mix_address(const AddressWords& words, uint64_t seed) noexcept {
  for (const uint32_t word : words) seed = std::rotl((seed + word) * 0x9e3779b97f4a7c15, 29);
  return seed * 0x9e3779b97f4a7c15;
}

}  // namespace weir
