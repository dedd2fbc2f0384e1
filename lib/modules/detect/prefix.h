// Addresses and prefixes of both families in one space. Plain values, for any thread.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "weir/packet/address_text.h"

namespace weir::detect {

// IPv4 lies in ::ffff:0:0/96, so its prefixes are 96 bits longer here.
using Address = FieldValue;

constexpr Address from_ipv4(uint32_t address) { return Address{0xffff} << 32 | address; }
constexpr bool is_ipv4(Address address) { return address >> 32 == 0xffff; }

struct Prefix {
  Address first = 0;
  uint8_t length = 128;

  static Prefix around(Address address, unsigned length) {
    return {address & prefix_mask(length, 128), static_cast<uint8_t>(length)};
  }
  // The /24 or /48, whose addresses also count together.
  static Prefix subnet_of(Address address) { return around(address, is_ipv4(address) ? 120 : 48); }

  Address last() const { return first | low_bits(128 - length); }
  bool contains(Address address) const { return first <= address && address <= last(); }

  Term term() const;         // on dst_ip
  std::string text() const;  // a single address has no length
  auto operator<=>(const Prefix&) const = default;
};

// Prefixes that do not overlap.
class PrefixList {
 public:
  PrefixList() = default;
  explicit PrefixList(std::vector<Prefix> prefixes);  // leaves out those that lie inside others

  bool contains(Address address) const;

  // The parts of the list that lie in `wanted`, which is no wider than a subnet.
  std::vector<Prefix> within(const Prefix& wanted) const;

  std::vector<Prefix> all() const;
  bool operator==(const PrefixList&) const = default;

 private:
  std::span<const Prefix> from(Address address) const;

  // Apart, since ::/0 must not take in IPv4.
  std::vector<Prefix> ipv4_;
  std::vector<Prefix> ipv6_;
};

// The longest prefix that holds all of these, which are in order.
Prefix common_prefix(std::span<const Prefix> parts);

}  // namespace weir::detect
