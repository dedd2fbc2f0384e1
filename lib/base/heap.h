#pragma once

#include <malloc.h>

namespace weir {

// Left to itself, glibc keeps up to 64 MiB of what a large transaction has freed. Call it before any thread
// starts.
inline void give_back_large_blocks() {
  ::mallopt(M_MMAP_THRESHOLD, 1 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 2 << 20);
}

}  // namespace weir
