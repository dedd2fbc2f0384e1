#include "weir/base/simd.h"

#include <cstdlib>
#include <string_view>

namespace weir {

Simd best_simd() {
  static const Simd best = [] {
    const char* const variable = std::getenv("WEIR_SIMD");
    const std::string_view ceiling = variable != nullptr ? variable : "";
    const bool avx2 =
        __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
    if (!avx2 || ceiling == "scalar") return Simd::Scalar;
    // VBMI2 came with Ice Lake. Older processors slow the whole core down when they use 512 bits.
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi2");
    return avx512 && ceiling != "avx2" ? Simd::Avx512 : Simd::Avx2;
  }();
  return best;
}

const bool kHasAvx2 = best_simd() >= Simd::Avx2;

}  // namespace weir
