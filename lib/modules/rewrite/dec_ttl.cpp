#include "weir/modules/rewrite/dec_ttl.h"

#include "weir/packet/ether.h"
#include "weir/packet/header_editor.h"
#include "weir/pipeline/bare_type.h"

namespace weir {
namespace {

class DecTtl final : public Action {
 public:
  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    for (const unsigned i : Bits(packets)) {
      HeaderEditor packet(burst, i);
      const bool has_label = ether::is_mpls(packet.ether_type());
      if (!has_label && !packet.has(tag::kIp)) continue;
      const uint32_t ttl = has_label ? packet.behind_tags()[3] : packet.ttl();
      if (ttl <= 1) {
        run.drops.add(i, DropCause::TtlExpired);
      } else if (has_label) {
        --packet.behind_tags()[3];
      } else {
        packet.set_ttl(ttl - 1);
      }
    }
  }
};

}  // namespace

const ActionType& dec_ttl_type() {
  static const BareActionType<DecTtl> type("dec_ttl", ActionType::Offloadable::Yes);
  return type;
}

}  // namespace weir
