// Single addresses as text, in host byte order. Each parser takes the whole text or nothing.
#pragma once

#include <optional>
#include <string>

#include "weir/packet/match.h"

namespace weir {

// Four decimal octets. Leading zeros do not make one octal.
std::optional<uint32_t> parse_ipv4(std::string_view text);
std::optional<FieldValue> parse_ipv6(std::string_view text);
// 02:00:5e:10:00:01, 02-00-5E-10-00-01 or 0200.5e10.0001.
std::optional<uint64_t> parse_mac(std::string_view text);

std::string print_ipv4(uint32_t address);
std::string print_ipv6(FieldValue address);
std::string print_mac(uint64_t address);

// The first `length` of `bits` bits.
constexpr FieldValue prefix_mask(unsigned length, unsigned bits) {
  return low_bits(bits) & ~low_bits(bits - length);
}

// Nothing if the mask is not that of a prefix.
std::optional<unsigned> prefix_length(FieldValue mask, unsigned bits);

}  // namespace weir
