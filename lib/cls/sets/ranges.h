// Addresses as ranges, in host byte order. Plain values, for any thread.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "weir/packet/match.h"

namespace weir::sets {

// Both ends belong to it.
template <class Address>
struct Range {
  Address first;
  Address last;
  bool operator==(const Range&) const = default;
};
using Range4 = Range<uint32_t>;
using Range6 = Range<FieldValue>;

// A range of either family.
struct AnyRange {
  FieldValue first = 0;
  FieldValue last = 0;
  bool ipv6 = false;

  unsigned bits() const { return ipv6 ? 128 : 32; }
  bool is_everything() const { return first == 0 && last == low_bits(bits()); }
  bool operator==(const AnyRange&) const = default;
};

// As an address, a prefix or first-last, whichever is exact.
std::string print_range(const AnyRange& range);

// Calls visit(address, length) for each of the fewest prefixes that make up the range, in rising order.
template <class Visit>
void for_each_prefix(const AnyRange& range, Visit visit) {
  for (FieldValue from = range.first;;) {
    unsigned open = 0;
    while (open < range.bits() && (from >> open & 1) == 0 && (from | low_bits(open + 1)) <= range.last)
      ++open;
    visit(from, range.bits() - open);
    if ((from | low_bits(open)) == range.last) return;
    from = (from | low_bits(open)) + 1;
  }
}

// In each family the ranges rise, and neither overlap nor touch.
struct AddressView {
  std::span<const Range4> ipv4;
  std::span<const Range6> ipv6;

  size_t size() const { return ipv4.size() + ipv6.size(); }
  bool empty() const { return size() == 0; }

  // IPv4 first.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const Range4& range : ipv4) visit(AnyRange{range.first, range.last, false});
    for (const Range6& range : ipv6) visit(AnyRange{range.first, range.last, true});
  }
};

// Owns what an AddressView shows.
struct Addresses {
  std::vector<Range4> ipv4;
  std::vector<Range6> ipv6;

  // From ranges in any order, which may overlap.
  static Addresses of(std::span<const AnyRange> ranges);

  // `range` starts no lower than any of its family that is here.
  void append(const AnyRange& range);

  AddressView view() const { return {ipv4, ipv6}; }
  operator AddressView() const { return view(); }  // NOLINT(google-explicit-constructor): as a string does
  bool operator==(const Addresses&) const = default;
};

// Adds a range that starts no lower than any in `ranges`, joining it to the last if they meet.
template <class Address>
void append_range(std::vector<Range<Address>>& ranges, Range<Address> range) {
  if (ranges.empty() || (range.first > ranges.back().last && range.first - 1 != ranges.back().last)) {
    ranges.push_back(range);
  } else {
    ranges.back().last = std::max(ranges.back().last, range.last);
  }
}

Addresses unite(AddressView left, AddressView right);
Addresses subtract(AddressView from, AddressView taken);
// Takes time for `few` and the result, and hardly any for the size of `many`.
Addresses intersect(AddressView many, AddressView few);
// `many` with just `wanted` inside `region`. It only copies the ranges on either side.
Addresses replace_within(AddressView many, AddressView region, AddressView wanted);
// What is in one of the two, but not in both.
Addresses differing(AddressView left, AddressView right);

}  // namespace weir::sets
