#pragma once

#include <atomic>

#include "weir/base/zeroed_block.h"
#include "weir/packet/ip_address.h"

namespace weir::route {

struct OnLink {
  unsigned link = 0;  // the kernel's index of the interface
  IpAddress address;
  auto operator<=>(const OnLink&) const = default;
};

struct Neighbour {
  explicit Neighbour(const OnLink& where) : place(where) {}

  // For any reader. The MAC address as it lies in a frame, or zero. The kernel sees none of weir's packets,
  // so the editor must learn which neighbours to have it confirm.
  uint64_t use() const noexcept {
    if (!used.load(std::memory_order_relaxed)) used.store(true, std::memory_order_relaxed);
    return mac.load(std::memory_order_relaxed);
  }

  std::atomic<uint64_t> mac = 0;
  mutable std::atomic<bool> used = false;
  const OnLink place;
  std::atomic<Neighbour*> next = nullptr;
};

// Finds neighbours, which its editor owns. One thread edits it while others look up.
class NeighbourTable {
 public:
  const Neighbour* find(const OnLink& place) const noexcept {
    const Neighbour* at = chain_of(place).load(std::memory_order_acquire);
    while (at != nullptr && at->place != place) at = at->next.load(std::memory_order_acquire);
    return at;
  }

  void link(Neighbour& neighbour) noexcept {
    neighbour.next = chain_of(neighbour.place).load();
    chain_of(neighbour.place) = &neighbour;
  }
  void unlink(const Neighbour& neighbour) noexcept {
    Chain* at = &chain_of(neighbour.place);
    while (*at != &neighbour) at = &at->load()->next;
    *at = neighbour.next.load();
  }

 private:
  using Chain = std::atomic<Neighbour*>;
  static constexpr unsigned kChainBits = 16;

  Chain& chain_of(const OnLink& place) const noexcept {
    const uint64_t hash = mix_address(place.address.words, uint64_t{place.link} << 32);
    return reinterpret_cast<Chain*>(chains_.data())[hash >> (64 - kChainBits)];
  }

  ZeroedBlock chains_{sizeof(Chain) << kChainBits};
};

}  // namespace weir::route
