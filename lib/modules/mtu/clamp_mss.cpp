#include "weir/modules/mtu/clamp_mss.h"

#include <netinet/tcp.h>

#include "weir/pipeline/argument.h"
#include "weir/pipeline/path_mtu.h"

namespace weir {
namespace {

class ClampMss final : public Action {
 public:
  explicit ClampMss(std::optional<uint32_t> most) : most_(most) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    for (const unsigned i : Bits(packets & packets_having<tag::kTcp>(burst.key.word[kWordTag]))) {
      if ((burst.data[i][burst.offsets[i].transport + 13] & TH_SYN) != 0) run.path_mtu->clamp_mss(i, most_);
    }
  }

 private:
  std::optional<uint32_t> most_;
};

// Its argument is the size, or empty.
class ClampMssType final : public ActionType {
 public:
  std::string_view name() const override { return "clamp_mss"; }
  // XDP's flow table leaves every SYN to the workers.
  Offloadable offloadable(ByteView /*argument*/) const override { return Offloadable::Yes; }

  Bytes parse(const Node& argument) const override {
    constexpr uint64_t kLeast = 48;  // Linux takes no less
    if (argument.kind() == Node::Kind::Empty) return {};
    return encode_argument(static_cast<uint16_t>(parse_action_number(argument, name(), kLeast, UINT16_MAX)));
  }
  std::string print(ByteView argument) const override {
    return argument.empty() ? "" : std::to_string(decode_argument<uint16_t>(argument));
  }
  std::unique_ptr<Action> create(ByteView argument, const ActionContext& /*context*/) const override {
    if (argument.empty()) return std::make_unique<ClampMss>(std::nullopt);
    return std::make_unique<ClampMss>(decode_argument<uint16_t>(argument));
  }
};

}  // namespace

const ActionType& clamp_mss_type() {
  static const ClampMssType type;
  return type;
}

}  // namespace weir
