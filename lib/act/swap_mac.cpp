#include "weir/act/swap_mac.h"

#include <cstring>

#include "weir/act/bare_type.h"

namespace weir {
namespace {

class SwapMac final : public Action {
 public:
  void apply(Burst& burst, PacketMask packets, ActionRun& /*run*/) const noexcept override {
    for (const unsigned i : Bits(packets)) {
      // Two words hold both addresses: six bytes and two, then the other four.
      uint8_t* const frame = burst.data[i];
      const auto head = load_unaligned<uint64_t>(frame);
      const auto tail = load_unaligned<uint32_t>(frame + 8);
      const uint64_t new_head = head >> 48 | uint64_t{tail} << 16 | head << 48;
      const auto new_tail = static_cast<uint32_t>(head >> 16);
      std::memcpy(frame, &new_head, sizeof new_head);
      std::memcpy(frame + 8, &new_tail, sizeof new_tail);
    }
  }
};

}  // namespace

const ActionType& swap_mac_type() {
  static const BareActionType<SwapMac> type("swap_mac");
  return type;
}

}  // namespace weir
