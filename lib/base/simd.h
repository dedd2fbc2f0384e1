#pragma once

#include <cstdint>

// By function and not by compiler flag, so that no inline function of a shared header gets AVX2 in it.
#define WEIR_AVX2 __attribute__((target("avx2,bmi,bmi2")))
#define WEIR_AVX2_INLINE WEIR_AVX2 __attribute__((always_inline)) inline
#define WEIR_AVX512 __attribute__((target("avx2,bmi,bmi2,avx512f,avx512bw,avx512cd,avx512dq,avx512vl")))
#define WEIR_AVX512_INLINE WEIR_AVX512 __attribute__((always_inline)) inline

namespace weir {

// Each level has all that the ones before it have.
enum class Simd : uint8_t { Scalar, Avx2, Avx512 };

// The best that this processor has. WEIR_SIMD=scalar or avx2 in the environment sets a ceiling.
Simd best_simd();

extern const bool kHasAvx2;  // false until main() starts
inline bool has_avx2() { return kHasAvx2; }

}  // namespace weir
