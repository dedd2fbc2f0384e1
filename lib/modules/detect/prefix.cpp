#include "weir/modules/detect/prefix.h"

#include <algorithm>

namespace weir::detect {

Term Prefix::term() const {
  const bool ipv6 = !is_ipv4(first);
  const FieldValue all = low_bits(ipv6 ? 128 : 32);
  return {Field::DstIp, Term::Form::Masked, ipv6, first & all, prefix_mask(length, 128) & all};
}

std::string Prefix::text() const {
  const std::string address = is_ipv4(first) ? print_ipv4(static_cast<uint32_t>(first)) : print_ipv6(first);
  return length == 128 ? address : address + '/' + std::to_string(is_ipv4(first) ? length - 96 : length);
}

PrefixList::PrefixList(std::vector<Prefix> prefixes) {
  std::sort(prefixes.begin(), prefixes.end());
  for (const Prefix& prefix : prefixes) {
    std::vector<Prefix>& family = is_ipv4(prefix.first) ? ipv4_ : ipv6_;
    if (family.empty() || !family.back().contains(prefix.first)) family.push_back(prefix);
  }
}

// Those that do not end before the address.
std::span<const Prefix> PrefixList::from(Address address) const {
  const std::vector<Prefix>& family = is_ipv4(address) ? ipv4_ : ipv6_;
  return {std::partition_point(family.begin(), family.end(),
                               [&](const Prefix& prefix) { return prefix.last() < address; }),
          family.end()};
}

bool PrefixList::contains(Address address) const {
  const std::span<const Prefix> rest = from(address);
  return !rest.empty() && rest.front().first <= address;
}

std::vector<Prefix> PrefixList::within(const Prefix& wanted) const {
  std::vector<Prefix> parts;
  for (const Prefix& prefix : from(wanted.first)) {
    if (prefix.first > wanted.last()) break;
    parts.push_back(prefix.length > wanted.length ? prefix : wanted);
  }
  return parts;
}

std::vector<Prefix> PrefixList::all() const {
  std::vector<Prefix> both = ipv4_;
  both.insert(both.end(), ipv6_.begin(), ipv6_.end());
  return both;
}

Prefix common_prefix(std::span<const Prefix> parts) {
  Prefix common = parts.front();
  while (!common.contains(parts.back().last())) common = Prefix::around(common.first, common.length - 1);
  return common;
}

}  // namespace weir::detect
