// Finds a burst's addresses in sorted ranges, in three passes, so that the cache misses of each overlap:
//
//   1. A bitmap on the addresses' leading bits, about 16 bits a range, rules out most non-members. In a
//      list of networks, a second bitmap then confirms most members.
//   2. An index on fewer bits gives the others a few neighbouring ranges. Where ranges crowd, a binary search
//      narrows them down, one step for all the packets at a time.
//   3. One comparison without branches tests those neighbours.
//
// Its size follows the number of ranges: under a kilobyte for a few, and 11 MiB for a million of IPv4.
#pragma once

#include "weir/base/simd.h"
#include "weir/base/zeroed_block.h"
#include "weir/cls/sets/ranges.h"
#include "weir/packet/key.h"

namespace weir::sets {

// Never changes once made, so any thread may use it.
template <class Address>
class FamilyTable {
 public:
  explicit FamilyTable(std::span<const Range<Address>> ranges);

  std::span<const Range<Address>> ranges() const { return {ranges_, size_}; }
  size_t memory_bytes() const { return memory_.size(); }

  // Which of `packets` have their address, addresses[i], in a range. It reads all the addresses up to the
  // last of them.
  PacketMask members(const Address* addresses, PacketMask packets) const noexcept;

 private:
  uint32_t key_of(Address address) const noexcept;
  uint32_t cell_of(Address address) const noexcept { return key_of(address) >> filter_shift_; }
  // The cells that lie wholly in the range, from the first up to but not including the second.
  std::pair<uint32_t, uint32_t> whole_cells(Range<Address> range) const noexcept;
  PacketMask filter(const Address* addresses, PacketMask packets) const noexcept;
  PacketMask in_whole_cells(const Address* addresses, PacketMask packets) const noexcept;
  PacketMask search(const Address* addresses, PacketMask packets) const noexcept;

  ZeroedBlock memory_;
  const uint64_t* filter_ = nullptr;
  const uint64_t* whole_ = nullptr;         // null where few cells are; the filter itself if all are
  const uint32_t* index_ = nullptr;         // by bucket: the first range that ends in it or later
  const Range<Address>* ranges_ = nullptr;  // followed by copies of the last, for reads past the end
  Range<Address> span_{};                   // from the lowest member to the highest
  Simd simd_ = best_simd();
  uint32_t size_ = 0;
  uint8_t shared_bits_ = 0;  // that every member begins with, and which keys leave out
  uint8_t filter_shift_ = 0;
  uint8_t index_shift_ = 0;
};

class RangeTable {
 public:
  explicit RangeTable(AddressView addresses) : ipv4(addresses.ipv4), ipv6(addresses.ipv6) {}

  AddressView view() const { return {ipv4.ranges(), ipv6.ranges()}; }
  size_t memory_bytes() const { return sizeof *this + ipv4.memory_bytes() + ipv6.memory_bytes(); }

  const FamilyTable<uint32_t> ipv4;
  const FamilyTable<FieldValue> ipv6;
};

}  // namespace weir::sets
