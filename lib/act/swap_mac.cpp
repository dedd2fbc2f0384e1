#include "weir/act/swap_mac.h"

#include <cstring>

namespace weir {
namespace {

class SwapMac final : public Action {
 public:
  void apply(Burst& burst, PacketMask packets, Drops& /*drops*/) const noexcept override {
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

class SwapMacType final : public ActionType {
 public:
  std::string_view name() const override { return "swap_mac"; }
  Bytes parse(const Node& argument) const override {
    if (argument.kind() != Node::Kind::Empty) argument.fail("swap_mac takes no argument; write it alone");
    return {};
  }
  std::string print(ByteView /*argument*/) const override { return {}; }
  std::unique_ptr<Action> create(ByteView /*argument*/) const override { return std::make_unique<SwapMac>(); }
};

}  // namespace

const ActionType& swap_mac_type() {
  static const SwapMacType type;
  return type;
}

}  // namespace weir
