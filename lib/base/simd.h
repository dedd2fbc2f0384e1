#pragma once

#include <cstdint>

// By function and not by compiler flag, so that no inline function of a shared header gets AVX2 in it.
#define WEIR_AVX2 __attribute__((target("avx2,bmi,bmi2")))
#define WEIR_AVX2_INLINE __attribute__((target("avx2,bmi,bmi2"), always_inline)) inline

namespace weir {

enum class Simd : uint8_t { Scalar, Avx2 };

// AVX2 if this processor has it, unless the environment sets WEIR_SIMD=scalar.
Simd best_simd();

}  // namespace weir
