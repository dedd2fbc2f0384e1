#include "weir/cls/engine/arena.h"

#include <algorithm>
#include <cstring>

namespace weir::engine {
namespace {

constexpr size_t kSmallestArena = size_t{16} << 10;
constexpr size_t kLargestArena = size_t{1} << 32;
constexpr size_t kSlack = 256;  // the writer copies columns in whole vectors, and so reads past a leaf's end

}  // namespace

Arena::Arena(size_t expected_bytes)
    : block_(std::make_shared<ZeroedBlock>(std::clamp(expected_bytes, kSmallestArena, kLargestArena))),
      base_(block_->data()) {
  // Empty slots point at offset zero. Filled with kNoResult, it is a leaf that gives just that in any table.
  const size_t bytes = size_t{LeafLayout{1, kKeyWords}.units()} * kUnitBytes;
  std::fill_n(at<uint32_t>(extend(bytes)), bytes / sizeof(uint32_t), kNoResult);
}

uint32_t Arena::allocate_fork() {
  constexpr uint32_t kForksAtOnce = 64;
  if (free_[kForkList] == 0) {
    const uint32_t first = extend(size_t{kForksAtOnce} * kUnitBytes);
    for (uint32_t fork = kForksAtOnce; fork-- > 0;) release_fork(first + fork * kUnitBytes);
  }
  const uint32_t offset = free_[kForkList];
  free_[kForkList] = *at<uint32_t>(offset);
  prefetch_for_write(base_ + free_[kForkList]);
  return offset;
}

uint32_t Arena::extend(size_t bytes) {
  const size_t needed = used_ + (bytes + kUnitBytes - 1) / kUnitBytes * kUnitBytes;
  if (needed + kSlack > block_->size()) {
    if (needed + kSlack > kLargestArena) {
      throw Error(
          "the stage's lookup tables would pass their limit of 4 GiB; spread the rules over more stages");
    }
    auto larger = std::make_shared<ZeroedBlock>(std::min(needed * 4, kLargestArena));
    std::memcpy(larger->data(), base_, used_);
    block_ = std::move(larger);
    base_ = block_->data();
  }
  return static_cast<uint32_t>(std::exchange(used_, needed));
}

}  // namespace weir::engine
