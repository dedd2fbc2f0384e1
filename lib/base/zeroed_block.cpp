#include "weir/base/zeroed_block.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <new>

namespace weir {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kSmallestMapped = size_t{128} << 10;
constexpr std::align_val_t kCacheLine{64};

std::byte* map_anonymous(size_t size) {
  void* const memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(memory);
}

}  // namespace

ZeroedBlock::ZeroedBlock(size_t size) : size_(size) {
  if (size < kSmallestMapped) {
    data_ = static_cast<std::byte*>(::operator new(size, kCacheLine));
    std::memset(data_, 0, size);
  } else if (size < kHugePage) {
    data_ = map_anonymous(size);
  } else {
    // Only an aligned range can have huge pages, so map one more and trim.
    size_ = (size + kHugePage - 1) & ~(kHugePage - 1);
    std::byte* const mapped = map_anonymous(size_ + kHugePage);
    const size_t lead = -reinterpret_cast<uintptr_t>(mapped) & (kHugePage - 1);
    data_ = mapped + lead;
    if (lead != 0) ::munmap(mapped, lead);
    ::munmap(data_ + size_, kHugePage - lead);
    ::madvise(data_, size_, MADV_HUGEPAGE);
  }
}

ZeroedBlock::~ZeroedBlock() {
  if (size_ < kSmallestMapped) {
    ::operator delete(data_, kCacheLine);
  } else {
    ::munmap(data_, size_);
  }
}

}  // namespace weir
