// Where the buffers lie in a pool. A buffer is one of AF_XDP's chunks: DPDK's two headers, the headroom and
// the frame. Were they exactly a page apart, all headers would share a few cache sets, which halves the rate.
#pragma once

#include <algorithm>
#include <cstddef>

namespace weir {

struct BufferLayout {
  static constexpr unsigned kPage = 4096;  // and the largest chunk that the kernel takes
  static constexpr size_t kHugePage = size_t{2} << 20;
  static constexpr unsigned kLine = 64;
  static constexpr unsigned kBeforeFrame = 576;
  static constexpr unsigned kLargestFrame = kPage - kBeforeFrame;
  // Beside the MTU, the kernel counts the Ethernet header, two VLAN tags and the checksum.
  static constexpr unsigned kFraming = 14 + 2 * 4 + 4;
  // igb, igc and ixgbe tell their cards a buffer's size in these units, and the cards split a longer frame.
  static constexpr unsigned kCardUnit = 1024;

  static constexpr BufferLayout for_mtu(unsigned mtu = 1500, unsigned least_chunk = 0) {
    const unsigned units = std::max((mtu + kFraming + kCardUnit - 1) / kCardUnit, 2U);
    return {std::min(std::max(kBeforeFrame + units * kCardUnit, least_chunk), kPage)};
  }

  unsigned chunk = kPage;
  // Packed buffers lie an odd number of lines apart, and cross pages but not huge pages. In zero-copy mode
  // the kernel silently discards a chunk that crosses into a page whose DMA address does not follow on.
  // Unpacked, each has a page, and starts a line further into it than the one before, as far as there is
  // room.
  bool packed = true;

  constexpr BufferLayout unpacked() const { return {chunk, false}; }

  constexpr size_t offset(size_t buffer) const {
    if (!packed) return buffer * kPage + buffer % ((kPage - chunk) / kLine + 1) * kLine;
    const size_t stride = chunk | kLine;
    const size_t per_huge_page = kHugePage / stride;
    return buffer / per_huge_page * kHugePage + buffer % per_huge_page * stride;
  }
  constexpr unsigned largest_mtu() const {
    return chunk == kPage ? kLargestFrame - 14 - 2 * 4
                          : (chunk - kBeforeFrame) / kCardUnit * kCardUnit - kFraming;
  }
};

}  // namespace weir
