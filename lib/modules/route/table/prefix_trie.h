#pragma once

#include <vector>

#include "weir/base/segmented_array.h"
#include "weir/modules/route/table/reclaimer.h"
#include "weir/packet/ip_address.h"

namespace weir::route {

using KeyColumn = uint32_t[kMaxBurst];

// A prefix's length and its route's number, in one word. Zero for no route.
struct Leaf {
  static constexpr unsigned kRouteBits = 23;
  uint32_t bits;

  static Leaf of(unsigned length, uint32_t route) noexcept { return {length << kRouteBits | route}; }
  unsigned length() const noexcept { return bits >> kRouteBits; }
  uint32_t route() const noexcept { return bits & ((1U << kRouteBits) - 1); }
  bool operator==(const Leaf&) const = default;
};

// Longest-prefix match for one family. A direct table takes the first bits, and a node of one cache line
// each further four. A prefix is written to every slot that it wins, so a lookup never goes back. One thread
// edits it while others look up: each slot changes with one store, from a right answer to a right answer.
class PrefixTrie {
 public:
  // `root_bits` is a multiple of 4. The root's memory is taken only where it is written.
  PrefixTrie(unsigned root_bits, Reclaimer& reclaimer);

  const void* first_slot(uint32_t first_word) const noexcept {
    return root_ + (first_word >> (32 - root_bits_));
  }
  Leaf find(const AddressWords& address) const noexcept;
  // The address's words are in every second column from `columns` on, as in the key. Returns the packets
  // that have a route, whose leaves are then in `found`.
  PacketMask find_all(const KeyColumn* columns, PacketMask packets, KeyColumn& found) const noexcept;

  // For the editor. `covering` is the longest shorter prefix that holds this one, or zero.
  void put(const AddressWords& address, unsigned length, uint32_t route);
  void erase(const AddressWords& address, unsigned length, Leaf covering);
  size_t nodes() const { return made_ - spare_.size(); }

 private:
  using Slot = std::atomic<uint32_t>;  // a leaf, or kNode and a node's number
  static constexpr uint32_t kNode = 1U << 31;
  static constexpr unsigned kStride = 4;
  struct Node {
    Slot slots[1 << kStride];
  };
  struct Edit {
    const AddressWords& address;
    unsigned length;
    Leaf leaf;
  };

  static unsigned nibble(uint32_t word, unsigned depth) noexcept { return word >> (28 - depth % 32) & 15; }
  Slot* slots_of(uint32_t node) const noexcept { return nodes_[node & ~kNode].slots; }
  void edit(const Edit& change);
  void edit_level(Slot* slots, unsigned index, unsigned depth, const Edit& change);
  void overwrite(Slot& slot, const Edit& change);
  uint32_t make_node(uint32_t filling);
  void fold(Slot& slot, unsigned depth);

  const unsigned root_bits_;
  const ZeroedBlock root_memory_;
  Slot* const root_;
  Slot default_route_ = 0;  // apart, so that it fills no slot
  SegmentedArray<Node> nodes_;
  Reclaimer& reclaimer_;
  uint32_t made_ = 0;
  std::vector<uint32_t> spare_;
};

}  // namespace weir::route
