#include "weir/modules/route/table/prefix_trie.h"

namespace weir::route {

PrefixTrie::PrefixTrie(unsigned root_bits, Reclaimer& reclaimer)
    : root_bits_(root_bits),
      root_memory_(sizeof(Slot) << root_bits),
      root_(reinterpret_cast<Slot*>(root_memory_.data())),
      reclaimer_(reclaimer) {}

Leaf PrefixTrie::find(const AddressWords& address) const noexcept {
  uint32_t bits = root_[address[0] >> (32 - root_bits_)].load(std::memory_order_acquire);
  for (unsigned depth = root_bits_; (bits & kNode) != 0; depth += kStride)
    bits = slots_of(bits)[nibble(address[depth / 32], depth)].load(std::memory_order_acquire);
  return {bits != 0 ? bits : default_route_.load(std::memory_order_acquire)};
}

// A level at a time and without branches, so that the cache misses of all the packets overlap.
PacketMask PrefixTrie::find_all(const KeyColumn* columns, PacketMask packets,
                                KeyColumn& found) const noexcept {
  const Slot* const root = root_;
  const unsigned shift = 32 - root_bits_;
  const auto look = [&](size_t i) {
    found[i] = root[columns[0][i] >> shift].load(std::memory_order_acquire);
  };
  if (packets == ~PacketMask{0}) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kMaxBurst; ++i) look(i);
  } else {
    std::fill_n(found, kMaxBurst, 0);
    for (const unsigned i : Bits(packets)) look(i);
  }
  for (unsigned depth = root_bits_;; depth += kStride) {
    const PacketMask deeper = packets_having<kNode>(found);
    if (deeper == 0) break;
    const uint32_t* const words = columns[depth / 32 * 2];
    for (const unsigned i : Bits(deeper))
      found[i] = slots_of(found[i])[nibble(words[i], depth)].load(std::memory_order_acquire);
  }
  const uint32_t otherwise = default_route_.load(std::memory_order_acquire);
  if (otherwise == 0) return ~packets_with(found, 0);
  for (uint32_t& bits : found) bits = bits != 0 ? bits : otherwise;
  return packets;
}

void PrefixTrie::put(const AddressWords& address, unsigned length, uint32_t route) {
  edit({address, length, Leaf::of(length, route)});
}

void PrefixTrie::erase(const AddressWords& address, unsigned length, Leaf covering) {
  edit({address, length, covering.length() != 0 ? covering : Leaf{}});
}

void PrefixTrie::edit(const Edit& change) {
  if (change.length == 0) return default_route_.store(change.leaf.bits, std::memory_order_release);
  edit_level(root_, change.address[0] >> (32 - root_bits_), root_bits_, change);
}

// `slots[index]` stands for the address's first `depth` bits.
void PrefixTrie::edit_level(Slot* slots, unsigned index, unsigned depth, const Edit& change) {
  if (change.length <= depth) {
    const unsigned count = 1U << (depth - change.length);
    for (unsigned at = 0; at < count; ++at) overwrite(slots[(index & ~(count - 1)) + at], change);
    return;
  }
  Slot& slot = slots[index];
  if ((slot & kNode) == 0) slot.store(make_node(slot), std::memory_order_release);
  edit_level(slots_of(slot), nibble(change.address[depth / 32], depth), depth + kStride, change);
  fold(slot, depth);
}

void PrefixTrie::overwrite(Slot& slot, const Edit& change) {
  const uint32_t bits = slot.load(std::memory_order_relaxed);
  if ((bits & kNode) != 0) {
    for (Slot& child : nodes_[bits & ~kNode].slots) overwrite(child, change);
  } else if (Leaf{bits}.length() <= change.length) {
    slot.store(change.leaf.bits, std::memory_order_release);
  }
}

uint32_t PrefixTrie::make_node(uint32_t filling) {
  if (spare_.empty()) {
    nodes_.cover(made_);
    spare_.push_back(made_);
    ++made_;
  }
  const uint32_t node = spare_.back();
  spare_.pop_back();
  for (Slot& slot : nodes_[node].slots) slot.store(filling, std::memory_order_relaxed);
  return node | kNode;
}

// Takes the slot's node away if no prefix ends in it or beyond.
void PrefixTrie::fold(Slot& slot, unsigned depth) {
  const uint32_t node = slot & ~kNode;
  for (const Slot& child : nodes_[node].slots) {
    // kNode reads as a length above any.
    if (Leaf{child}.length() > depth) return;
  }
  slot.store(nodes_[node].slots[0], std::memory_order_release);
  reclaimer_.retire([this, node] { spare_.push_back(node); });
}

}  // namespace weir::route
