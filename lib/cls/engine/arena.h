#pragma once

#include <array>
#include <memory>

#include "weir/base/prefetch.h"
#include "weir/base/zeroed_block.h"
#include "weir/cls/engine/format.h"

namespace weir::engine {

// The memory of one index, addressed by 32-bit offsets. When it fills, it moves to a larger block and readers
// of earlier versions keep the old one, so a pointer into it lasts only until the next allocation. Writer
// thread only.
class Arena {
 public:
  explicit Arena(size_t expected_bytes);

  // At most kMaxLeafUnits. The contents are arbitrary.
  uint32_t allocate(unsigned units) {
    const uint32_t offset = free_[units];
    if (offset == 0) return extend(size_t{units} * kUnitBytes);
    free_[units] = *at<uint32_t>(offset);
    for (unsigned unit = 0; unit < units; ++unit)
      prefetch_for_write(base_ + free_[units] + unit * kUnitBytes);
    return offset;
  }
  void release(uint32_t offset, unsigned units) noexcept {
    *at<uint32_t>(offset) = free_[units];
    free_[units] = offset;
  }

  // Forks come and go by the thousand. Kept apart from the leaves, they stay in a few warm pages.
  uint32_t allocate_fork();
  void release_fork(uint32_t offset) noexcept { release(offset, kForkList); }

  // Zeroed memory that is never released.
  uint32_t extend(size_t bytes);

  template <class T>
  T* at(uint32_t offset) const {
    return reinterpret_cast<T*>(base_ + offset);
  }
  std::shared_ptr<const ZeroedBlock> block() const { return block_; }
  size_t used_bytes() const { return used_; }

 private:
  static constexpr unsigned kForkList = 0;  // no leaf has that size

  std::shared_ptr<ZeroedBlock> block_;
  std::byte* base_;
  size_t used_ = 0;
  std::array<uint32_t, kMaxLeafUnits + 1> free_{};  // a list for each size
};

}  // namespace weir::engine
