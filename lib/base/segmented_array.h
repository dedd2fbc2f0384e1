#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "weir/base/zeroed_block.h"

namespace weir {

// The bit width of each index. A look in here is quicker than the bsr instruction, which AMD microcodes.
extern const std::array<uint8_t, 65536> kSegmentOfBlock;

// An array of up to 2^24 elements that start as zero bytes and never move, so that one thread may grow it
// while others use the elements that they already know of.
template <class T, uint32_t FirstSegment = 256>
class SegmentedArray {
  static_assert(std::is_trivially_destructible_v<T> && FirstSegment >= 256 &&
                std::has_single_bit(FirstSegment));

 public:
  static constexpr uint32_t kFirstSegment = FirstSegment;  // each later one doubles the capacity

  // Makes every index up to and including `index` usable.
  void cover(uint32_t index) {
    while (index >= capacity_) {
      const uint32_t added = capacity_ == 0 ? kFirstSegment : capacity_;
      const unsigned segment = std::bit_width(capacity_ / kFirstSegment);
      blocks_.at(segment) = ZeroedBlock(size_t{added} * kItemBytes);
      origin_[segment] =
          reinterpret_cast<uintptr_t>(blocks_[segment].data()) - size_t{capacity_} * kItemBytes;
      capacity_ += added;
    }
  }

  uint32_t capacity() const { return capacity_; }

  T& operator[](uint32_t index) const noexcept {
    return *reinterpret_cast<T*>(origin_[segment_of(index)] + size_t{index} * kItemBytes);
  }
  T* first_segment() const noexcept { return reinterpret_cast<T*>(origin_[0]); }

 private:
  static constexpr size_t kItemBytes = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer
  static constexpr unsigned kSegments = 17;

  static unsigned segment_of(uint32_t index) { return kSegmentOfBlock[index / kFirstSegment]; }

  std::array<uintptr_t, kSegments> origin_{};  // where element 0 would lie if the segment reached back to it
  std::array<ZeroedBlock, kSegments> blocks_;
  uint32_t capacity_ = 0;
};

}  // namespace weir
