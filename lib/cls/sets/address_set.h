// Named sets of IPv4 and IPv6 addresses.
//
// A rule file declares them, and a flower rule names one on src_ip or dst_ip, alone or in a list:
//
//   sets: {bad: {file: drop.txt}, banned: {}}
//   match: {src_ip: [{set: bad}, 192.0.2.1]}
//
// In the match that is a Term of the form Name (see Term::names_set), which holds for both families.
#pragma once

#include <memory>

#include "weir/cls/sets/catalog.h"
#include "weir/cls/sets/ranges.h"
#include "weir/packet/key.h"

namespace weir::sets {

class RangeTable;

enum class Side : uint8_t { Source, Destination };

// One version of a set. It never changes, so any thread may use it for as long as it holds a pointer.
//
// It is a large table, which versions share, and a small one of the addresses that differ from it.
class AddressSet {
 public:
  explicit AddressSet(AddressView addresses = {});

  // The next version: inside `region` it holds just `wanted`, and outside it what this one does. Quick for a
  // small region, however large the set.
  AddressSet with(AddressView region, AddressView wanted) const;

  // All that it holds, as exact disjoint ranges; for_each_prefix turns one into prefixes.
  Addresses contents() const;
  Addresses within(AddressView region) const;

  // What `next` holds and this does not, and the reverse. Quick between versions that a few edits part, and
  // otherwise one pass over both.
  struct Difference {
    Addresses added;
    Addresses removed;
  };
  Difference difference_to(const AddressSet& next) const;

  // At least the number of ranges in contents().
  size_t range_bound() const;
  size_t memory_bytes() const;
  // What replacing this version by `next` frees.
  size_t bytes_not_in(const AddressSet& next) const;

  // These two are the packet path. Which of `packets` have an address of this set on that side; those in
  // `ipv4` and `ipv6` must be of that family.
  PacketMask members(const KeyColumns& keys, Side side, PacketMask ipv4, PacketMask ipv6) const noexcept;
  // Bit i is set if it holds addresses[i]. At most kMaxBurst.
  PacketMask members(const uint32_t* addresses, unsigned count) const noexcept;

 private:
  AddressSet(std::shared_ptr<const RangeTable> base, std::shared_ptr<const RangeTable> flipped)
      : base_(std::move(base)), flipped_(std::move(flipped)) {}
  AddressView flipped() const;

  std::shared_ptr<const RangeTable> base_;
  std::shared_ptr<const RangeTable> flipped_;  // null if nothing differs
};

}  // namespace weir::sets
