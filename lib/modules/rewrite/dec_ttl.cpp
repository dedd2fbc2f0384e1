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
      const bool is_ip = packet.has(tag::kIp);
      if (!is_ip && !ether::is_mpls(packet.ether_type())) continue;
      const uint32_t ttl = is_ip ? packet.ttl() : packet.network()[3];
      if (ttl <= 1) {
        run.drops.add(i, DropCause::TtlExpired);
      } else if (is_ip) {
        packet.set_ttl(ttl - 1);
      } else {
        --packet.network()[3];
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
