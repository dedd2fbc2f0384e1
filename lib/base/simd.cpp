#include "weir/base/simd.h"

#include <cstdlib>
#include <string_view>

namespace weir {

Simd best_simd() {
  static const Simd best = [] {
    const char* const chosen = std::getenv("WEIR_SIMD");
    if (chosen != nullptr && std::string_view(chosen) == "scalar") return Simd::Scalar;
    const bool capable =
        __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
    return capable ? Simd::Avx2 : Simd::Scalar;
  }();
  return best;
}

}  // namespace weir
