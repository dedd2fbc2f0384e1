#pragma once

#include "weir/base/bytes.h"
#include "weir/packet/burst.h"
#include "weir/packet/ether.h"

namespace weir {

// The Ethernet header with its VLAN tags, which is what an MTU leaves out.
inline uint32_t size_with_tags(const uint8_t* frame, uint32_t readable) noexcept {
  uint32_t size = ether::kHeaderSize;
  for (int tags = 0; tags < 2 && size + 4 <= readable && ether::is_vlan(load_be16(frame + size - 2)); ++tags)
    size += 4;
  return size;
}

// Moves the MAC addresses and VLAN tags, so that the frame grows or shrinks just behind them, and announces
// what now follows. Returns where that starts. To grow, the frame must have the headroom.
inline uint8_t* resize_behind_link_header(Burst& burst, unsigned i, int growth,
                                          uint32_t ether_type) noexcept {
  // With no tag, one or two, they take 12 to 20 bytes.
  const unsigned type_at = burst.offsets[i].network - 2;
  uint8_t head[12];
  uint8_t tail[8];
  std::memcpy(head, burst.data[i], sizeof head);
  std::memcpy(tail, burst.data[i] + type_at - sizeof tail, sizeof tail);
  burst.grow_front(i, growth);
  uint8_t* const frame = burst.data[i];
  std::memcpy(frame + type_at - sizeof tail, tail, sizeof tail);
  std::memcpy(frame, head, sizeof head);
  store_be16(frame + type_at, ether_type);
  return frame + type_at + 2;
}

}  // namespace weir
