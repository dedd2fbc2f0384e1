#include "weir/modules/rewrite/swap_mac.h"

#include <tmmintrin.h>

#include <algorithm>

#include "weir/packet/ether.h"
#include "weir/pipeline/bare_type.h"

namespace weir {
namespace {

constexpr uint32_t kVectorBytes = 16;

[[gnu::always_inline]] inline void swap_with_vector(uint8_t* frame) {
  const __m128i swapped = _mm_setr_epi8(6, 7, 8, 9, 10, 11, 0, 1, 2, 3, 4, 5, 12, 13, 14, 15);
  auto* const head = reinterpret_cast<__m128i*>(frame);
  _mm_storeu_si128(head, _mm_shuffle_epi8(_mm_loadu_si128(head), swapped));
}

class SwapMac final : public Action {
 public:
  void apply(Burst& burst, PacketMask packets, ActionRun& /*run*/) const noexcept override {
    const PacketMask long_enough = packets & packets_above(burst.length, kVectorBytes - 1);
    if (long_enough == ~PacketMask{0}) {
      // The addresses come first, so that no load has to wait behind a store whose address is unknown.
      for (size_t at = 0; at < kMaxBurst; at += 8) {
        uint8_t* eight[8];
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; ++i) eight[i] = burst.data[at + i];
#pragma GCC unroll 8
        for (uint8_t* const frame : eight) swap_with_vector(frame);
      }
      return;
    }
    for (const unsigned i : Bits(long_enough)) swap_with_vector(burst.data[i]);
    for (const unsigned i : Bits(packets & ~long_enough))
      std::swap_ranges(burst.data[i], burst.data[i] + ether::kMacSize, burst.data[i] + ether::kMacSize);
  }
};

}  // namespace

const ActionType& swap_mac_type() {
  static const BareActionType<SwapMac> type("swap_mac", ActionType::Offloadable::Yes);
  return type;
}

}  // namespace weir
