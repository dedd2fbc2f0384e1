#include "weir/act/swap_mac.h"

#include <cstring>

#include "weir/act/bare_type.h"

namespace weir {
namespace {

class SwapMac final : public Action {
 public:
  void apply(Burst& burst, PacketMask packets, ActionRun& /*run*/) const noexcept override {
    constexpr size_t kMacSize = 6;
    for (const unsigned i : Bits(packets)) {
      uint8_t* const frame = burst.data[i];
      uint8_t destination[kMacSize];
      std::memcpy(destination, frame, kMacSize);
      std::memcpy(frame, frame + kMacSize, kMacSize);
      std::memcpy(frame + kMacSize, destination, kMacSize);
    }
  }
};

}  // namespace

const ActionType& swap_mac_type() {
  static const BareActionType<SwapMac> type("swap_mac");
  return type;
}

}  // namespace weir
