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
  const unsigned type_at = burst.offsets[i].behind_tags() - 2;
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

// Takes PPPoE's header and the labels off an IP packet that has any. The offsets stay right.
inline void remove_encapsulation(Burst& burst, unsigned i) noexcept {
  HeaderOffsets& offsets = burst.offsets[i];
  const int size = offsets.encapsulation;
  if (size == 0) [[likely]]
    return;
  const bool ipv6 = (burst.key.word[kWordTag][i] & tag::kIpv6) != 0;
  resize_behind_link_header(burst, i, -size, ipv6 ? ether::kIpv6 : ether::kIpv4);
  offsets.shift(-size);
  offsets.encapsulation = 0;
}

// Whether an IP packet lies behind labels. They lead one way, so an answer cannot take them.
inline bool is_labelled(const uint8_t* frame, HeaderOffsets offsets) noexcept {
  return offsets.encapsulation != 0 && (offsets.encapsulation > ppp::kSessionHeaderSize + 2 ||
                                        load_be16(frame + offsets.behind_tags() - 2) != ether::kPppoe);
}

// For whoever changes the size of an IP packet: a PPPoE header, if there is one, states it too.
inline void mend_pppoe_length(uint8_t* frame, HeaderOffsets offsets, uint32_t ip_size) noexcept {
  if (offsets.encapsulation == 0) [[likely]]
    return;
  uint8_t* const header = frame + offsets.behind_tags();
  if (load_be16(header - 2) == ether::kPppoe)
    store_be16(header + 4, offsets.encapsulation - ppp::kSessionHeaderSize + ip_size);
}

}  // namespace weir
