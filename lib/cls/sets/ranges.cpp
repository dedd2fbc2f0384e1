#include "weir/cls/sets/ranges.h"

#include "weir/packet/address_text.h"

namespace weir::sets {
namespace {

template <class R>
std::vector<R> unite_family(std::span<const R> left, std::span<const R> right) {
  std::vector<R> out;
  out.reserve(left.size() + right.size());
  auto other = right.begin();
  for (const R& range : left) {
    for (; other != right.end() && other->first < range.first; ++other) append_range(out, *other);
    append_range(out, range);
  }
  for (; other != right.end(); ++other) append_range(out, *other);
  return out;
}

template <class R>
std::vector<R> subtract_family(std::span<const R> from, std::span<const R> taken) {
  std::vector<R> out;
  out.reserve(from.size());
  auto hole = taken.begin();
  for (R rest : from) {
    while (hole != taken.end() && hole->last < rest.first) ++hole;
    for (; hole != taken.end() && hole->last < rest.last; ++hole) {
      if (hole->first > rest.first) out.push_back({rest.first, hole->first - 1});
      rest.first = hole->last + 1;
    }
    if (hole == taken.end() || hole->first > rest.last) {
      out.push_back(rest);
    } else if (hole->first > rest.first) {
      out.push_back({rest.first, hole->first - 1});
    }
  }
  return out;
}

template <class R>
std::vector<R> intersect_family(std::span<const R> many, std::span<const R> few) {
  std::vector<R> out;
  auto start = many.begin();
  for (const R& window : few) {
    start =
        std::partition_point(start, many.end(), [&](const R& range) { return range.last < window.first; });
    for (auto range = start; range != many.end() && range->first <= window.last; ++range) {
      out.push_back({std::max(range->first, window.first), std::min(range->last, window.last)});
    }
  }
  return out;
}

template <class R>
std::vector<R> replace_family(std::span<const R> many, std::span<const R> region, std::span<const R> wanted) {
  if (region.empty()) return {many.begin(), many.end()};
  auto first = std::ranges::lower_bound(many, region.front().first, {}, &R::last);
  auto end = std::ranges::upper_bound(many, region.back().last, {}, &R::first);
  // Their neighbours may touch what is wanted.
  if (first != many.begin()) --first;
  if (end != many.end()) ++end;
  const std::vector<R> middle = unite_family<R>(subtract_family<R>({first, end}, region), wanted);
  std::vector<R> out;
  out.reserve(many.size() + middle.size());
  out.insert(out.end(), many.begin(), first);
  out.insert(out.end(), middle.begin(), middle.end());
  out.insert(out.end(), end, many.end());
  return out;
}

// Versions that an edit parts have most ranges in common, at both ends.
template <class R>
std::vector<R> differing_family(std::span<const R> left, std::span<const R> right) {
  const size_t front =
      std::mismatch(left.begin(), left.end(), right.begin(), right.end()).first - left.begin();
  left = left.subspan(front);
  right = right.subspan(front);
  const size_t back =
      std::mismatch(left.rbegin(), left.rend(), right.rbegin(), right.rend()).first - left.rbegin();
  left = left.first(left.size() - back);
  right = right.first(right.size() - back);
  return unite_family<R>(subtract_family(left, right), subtract_family(right, left));
}

}  // namespace

std::string print_range(const AnyRange& range) {
  const auto print = [&](FieldValue address) {
    return range.ipv6 ? print_ipv6(address) : print_ipv4(static_cast<uint32_t>(address));
  };
  const FieldValue open = range.first ^ range.last;
  if (open == 0) return print(range.first);
  const auto length = prefix_length(low_bits(range.bits()) & ~open, range.bits());
  if (length && (range.first & open) == 0) return print(range.first) + '/' + std::to_string(*length);
  return print(range.first) + '-' + print(range.last);
}

Addresses Addresses::of(std::span<const AnyRange> ranges) {
  std::vector<AnyRange> sorted(ranges.begin(), ranges.end());
  std::sort(sorted.begin(), sorted.end(),
            [](const AnyRange& a, const AnyRange& b) { return a.first < b.first; });
  Addresses out;
  for (const AnyRange& range : sorted) out.append(range);
  return out;
}

void Addresses::append(const AnyRange& range) {
  if (range.ipv6) return append_range(ipv6, {range.first, range.last});
  append_range(ipv4, {static_cast<uint32_t>(range.first), static_cast<uint32_t>(range.last)});
}

Addresses unite(AddressView left, AddressView right) {
  return {unite_family(left.ipv4, right.ipv4), unite_family(left.ipv6, right.ipv6)};
}

Addresses subtract(AddressView from, AddressView taken) {
  return {subtract_family(from.ipv4, taken.ipv4), subtract_family(from.ipv6, taken.ipv6)};
}

Addresses intersect(AddressView many, AddressView few) {
  return {intersect_family(many.ipv4, few.ipv4), intersect_family(many.ipv6, few.ipv6)};
}

Addresses replace_within(AddressView many, AddressView region, AddressView wanted) {
  return {replace_family(many.ipv4, region.ipv4, wanted.ipv4),
          replace_family(many.ipv6, region.ipv6, wanted.ipv6)};
}

Addresses differing(AddressView left, AddressView right) {
  return {differing_family(left.ipv4, right.ipv4), differing_family(left.ipv6, right.ipv6)};
}

}  // namespace weir::sets
