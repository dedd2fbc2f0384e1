#include "weir/packet/address_text.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <bit>
#include <charconv>

namespace weir {

std::optional<uint32_t> parse_ipv4(std::string_view text) {
  uint32_t address = 0;
  size_t at = 0;
  for (unsigned part = 0; part < 4; ++part) {
    if (part > 0 && (at == text.size() || text[at++] != '.')) return std::nullopt;
    const size_t start = at;
    unsigned octet = 0;
    for (; at < text.size() && at < start + 3 && text[at] >= '0' && text[at] <= '9'; ++at) {
      octet = octet * 10 + (text[at] - '0');
    }
    if (at == start || octet > 255) return std::nullopt;
    address = address << 8 | octet;
  }
  if (at != text.size()) return std::nullopt;
  return address;
}

std::optional<FieldValue> parse_ipv6(std::string_view text) {
  char terminated[INET6_ADDRSTRLEN] = {};
  if (text.size() >= sizeof terminated || text.find('\0') != std::string_view::npos) return std::nullopt;
  text.copy(terminated, text.size());
  uint8_t bytes[16];
  if (inet_pton(AF_INET6, terminated, bytes) != 1) return std::nullopt;
  FieldValue address = 0;
  for (size_t at = 0; at < sizeof bytes; at += 4) address = address << 32 | load_be32(bytes + at);
  return address;
}

std::optional<uint64_t> parse_mac(std::string_view text) {
  const size_t first_break = text.find_first_of(":-.");
  if (first_break == std::string_view::npos) return std::nullopt;
  const char separator = text[first_break];
  const unsigned digits = separator == '.' ? 4 : 2;
  const char* at = text.data();
  const char* const end = at + text.size();
  uint64_t address = 0;
  for (unsigned group = 0; group < 12 / digits; ++group) {
    if (group > 0 && (at == end || *at++ != separator)) return std::nullopt;
    unsigned value = 0;
    const auto [stop, error] = std::from_chars(at, end, value, 16);
    if (error != std::errc() || stop - at > digits || (separator == '.' && stop - at < digits))
      return std::nullopt;
    address = address << 4 * digits | value;
    at = stop;
  }
  if (at != end) return std::nullopt;
  return address;
}

std::string print_ipv4(uint32_t address) {
  return fmt::format("{}.{}.{}.{}", address >> 24, address >> 16 & 0xff, address >> 8 & 0xff, address & 0xff);
}

std::string print_ipv6(FieldValue address) {
  uint8_t bytes[16];
  for (size_t i = sizeof bytes; i-- > 0; address >>= 8) bytes[i] = static_cast<uint8_t>(address);
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(AF_INET6, bytes, text, sizeof text);
}

std::string print_mac(uint64_t address) {
  return fmt::format("{:02x}:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}", address >> 40 & 0xff, address >> 32 & 0xff,
                     address >> 24 & 0xff, address >> 16 & 0xff, address >> 8 & 0xff, address & 0xff);
}

std::optional<unsigned> prefix_length(FieldValue mask, unsigned bits) {
  const unsigned length =
      std::popcount(static_cast<uint64_t>(mask)) + std::popcount(static_cast<uint64_t>(mask >> 64));
  if (length > bits || mask != prefix_mask(length, bits)) return std::nullopt;
  return length;
}

}  // namespace weir
