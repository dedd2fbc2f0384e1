#include "weir/act/swap_mac.h"

#include <tmmintrin.h>

#include <algorithm>

#include "weir/act/bare_type.h"
#include "weir/packet/ether.h"

namespace weir {
namespace {

class SwapMac final : public Action {
 public:
  void apply(Burst& burst, PacketMask packets, ActionRun& /*run*/) const noexcept override {
    const __m128i swapped = _mm_setr_epi8(6, 7, 8, 9, 10, 11, 0, 1, 2, 3, 4, 5, 12, 13, 14, 15);
    for (const unsigned i : Bits(packets)) {
      uint8_t* const frame = burst.data[i];
      if (burst.length[i] >= sizeof swapped) [[likely]] {
        auto* const head = reinterpret_cast<__m128i*>(frame);
        _mm_storeu_si128(head, _mm_shuffle_epi8(_mm_loadu_si128(head), swapped));
      } else {
        std::swap_ranges(frame, frame + ether::kMacSize, frame + ether::kMacSize);
      }
    }
  }
};

}  // namespace

const ActionType& swap_mac_type() {
  static const BareActionType<SwapMac> type("swap_mac");
  return type;
}

}  // namespace weir
