#include "weir/modules/rewrite/swap_mac.h"

#include <tmmintrin.h>

#include <algorithm>

#include "weir/packet/ether.h"
#include "weir/pipeline/bare_type.h"

namespace weir {
namespace {

[[gnu::always_inline]] inline void swap_macs(uint8_t* frame, uint32_t length) {
  const __m128i swapped = _mm_setr_epi8(6, 7, 8, 9, 10, 11, 0, 1, 2, 3, 4, 5, 12, 13, 14, 15);
  if (length >= sizeof swapped) [[likely]] {
    auto* const head = reinterpret_cast<__m128i*>(frame);
    _mm_storeu_si128(head, _mm_shuffle_epi8(_mm_loadu_si128(head), swapped));
  } else {
    std::swap_ranges(frame, frame + ether::kMacSize, frame + ether::kMacSize);
  }
}

class SwapMac final : public Action {
 public:
  void apply(Burst& burst, PacketMask packets, ActionRun& /*run*/) const noexcept override {
    if (packets == ~PacketMask{0}) {
      // The addresses come first, so that no load has to wait behind a store whose address is unknown.
      for (size_t at = 0; at < kMaxBurst; at += 4) {
        uint8_t* const four[] = {burst.data[at], burst.data[at + 1], burst.data[at + 2], burst.data[at + 3]};
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; ++i) swap_macs(four[i], burst.length[at + i]);
      }
    } else {
      for (const unsigned i : Bits(packets)) swap_macs(burst.data[i], burst.length[i]);
    }
  }
};

}  // namespace

const ActionType& swap_mac_type() {
  static const BareActionType<SwapMac> type("swap_mac", ActionType::Offloadable::Yes);
  return type;
}

}  // namespace weir
