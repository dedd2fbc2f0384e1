// For actions that lengthen every frame of a full burst: a column at a time, so that the compiler can use
// vectors.
#pragma once

#include "weir/packet/burst.h"

namespace weir {

// False also for bursts whose headroom only Burst::find_headroom knows.
[[gnu::always_inline]] inline bool all_have_headroom(const Burst& burst, uint32_t bytes) noexcept {
  const int64_t least = int64_t{burst.room_offset} + bytes;
  int64_t lacking = 0;
#pragma GCC unroll 4
  for (unsigned i = 0; i < kMaxBurst; ++i)
    lacking |=
        reinterpret_cast<intptr_t>(burst.data[i]) - reinterpret_cast<intptr_t>(burst.buffer[i]) - least;
  return burst.room_offset != 0 && lacking >= 0;
}

[[gnu::always_inline]] inline void grow_all_fronts(Burst& burst, uint32_t bytes) noexcept {
  burst.reframed = true;
  for (unsigned i = 0; i < kMaxBurst; ++i) {
    burst.data[i] -= bytes;
    burst.length[i] += bytes;
    burst.key.word[kWordLength][i] += bytes;
  }
}

}  // namespace weir
