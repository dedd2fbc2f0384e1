#include "weir/cls/sets/address_set.h"

#include "weir/cls/sets/range_table.h"
#include "weir/packet/burst.h"

namespace weir::sets {
namespace {

// Each edit copies the small table, and each merge the large one. About the square root of the large one's
// size keeps the sum of the two lowest.
bool is_worth_merging(size_t flipped, size_t base) { return flipped * flipped > 8 * base; }

}  // namespace

AddressSet::AddressSet(AddressView addresses) : base_(std::make_shared<RangeTable>(addresses)) {}

AddressView AddressSet::flipped() const { return flipped_ ? flipped_->view() : AddressView(); }

AddressSet AddressSet::with(AddressView region, AddressView wanted) const {
  const Addresses next =
      replace_within(flipped(), region, differing(intersect(base_->view(), region), wanted));
  if (next.view().empty()) return {base_, nullptr};
  if (is_worth_merging(next.view().size(), base_->view().size()))
    return AddressSet(differing(base_->view(), next));
  return {base_, std::make_shared<RangeTable>(next)};
}

Addresses AddressSet::contents() const {
  return flipped_ ? differing(base_->view(), flipped()) : unite(base_->view(), {});
}

Addresses AddressSet::within(AddressView region) const {
  return differing(intersect(base_->view(), region), intersect(flipped(), region));
}

AddressSet::Difference AddressSet::difference_to(const AddressSet& next) const {
  if (base_ != next.base_) {
    const Addresses before = contents();
    const Addresses after = next.contents();
    return {subtract(after, before), subtract(before, after)};
  }
  const Addresses changed = differing(flipped(), next.flipped());
  return {next.within(changed), within(changed)};
}

size_t AddressSet::range_bound() const { return base_->view().size() + flipped().size(); }

size_t AddressSet::memory_bytes() const {
  return base_->memory_bytes() + (flipped_ ? flipped_->memory_bytes() : 0);
}

size_t AddressSet::bytes_not_in(const AddressSet& next) const {
  return memory_bytes() - (base_ == next.base_ ? base_->memory_bytes() : 0);
}

PacketMask AddressSet::members(const KeyColumns& keys, Side side, PacketMask ipv4,
                               PacketMask ipv6) const noexcept {
  const auto* const words = &keys.word[side == Side::Source ? kWordSrc0 : kWordDst0];
  PacketMask found = base_->ipv4.members(words[0], ipv4);
  if (flipped_) found ^= flipped_->ipv4.members(words[0], ipv4);
  if (ipv6 == 0 || (base_->ipv6.ranges().empty() && flipped().ipv6.empty())) return found;

  FieldValue addresses[kMaxBurst];
  for (unsigned i = 0; i < static_cast<unsigned>(std::bit_width(ipv6)); ++i) {
    addresses[i] = FieldValue{uint64_t{words[0][i]} << 32 | words[2][i]} << 64 |
                   (uint64_t{words[4][i]} << 32 | words[6][i]);
  }
  found |= base_->ipv6.members(addresses, ipv6);
  return flipped_ ? found ^ flipped_->ipv6.members(addresses, ipv6) : found;
}

PacketMask AddressSet::members(const uint32_t* addresses, unsigned count) const noexcept {
  const auto packets = static_cast<PacketMask>(low_bits(count));
  const PacketMask found = base_->ipv4.members(addresses, packets);
  return flipped_ ? found ^ flipped_->ipv4.members(addresses, packets) : found;
}

}  // namespace weir::sets
