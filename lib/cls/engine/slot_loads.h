// What the AVX2 and the AVX-512 kernels share.
#pragma once

#include "weir/cls/engine/format.h"

namespace weir::engine {

// The writer may be storing to either. Each aligned load is atomic, which C++ has no way to say of a vector.
// Loading slots one by one beats the gather instruction on AMD processors, and on Intel ones with the
// microcode against Downfall.
WEIR_AVX2_INLINE __m128 load_slot_pair(const Slot& low, const Slot& high) {
  __m128 pair;
  asm("vmovq %1, %0\n\tvmovhps %2, %0, %0" : "=x"(pair) : "m"(low), "m"(high));
  return pair;
}

// Hides how a value was made, so that the compiler does not work it out again in some longer way.
template <class T>
WEIR_AVX2_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

}  // namespace weir::engine
