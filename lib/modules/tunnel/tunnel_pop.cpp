#include "weir/base/text.h"
#include "weir/modules/tunnel/tunnel_reader.h"
#include "weir/packet/ether.h"
#include "weir/packet/link_header.h"
#include "weir/packet/parser.h"

namespace weir {
namespace {

constexpr uint32_t kCongested = 3;

// RFC 6040: congestion on the tunnel's path shows in the inner packet, or else must show as a loss.
bool pass_on_congestion(Burst& burst, unsigned i) {
  Malformed causes[kMaxBurst];
  if (parse_burst(burst, PacketMask{1} << i, 0, causes) != 0) return true;
  HeaderEditor inner(burst, i);
  if (!inner.has(tag::kIp) || (inner.tos() & kCongested) == 0) return false;
  inner.set_tos(inner.tos() | kCongested);
  return true;
}

class PopTunnel final : public Action {
 public:
  explicit PopTunnel(std::optional<TunnelKind> kind) : kind_(kind) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    for (const unsigned i : Bits(packets)) {
      const TunnelPayload payload = read_tunnel(burst, i, kind_);
      if (payload.fault != DropCause::None) {
        run.drops.add(i, payload.fault);
        continue;
      }
      const HeaderEditor outer(burst, i);
      const bool congested = (outer.tos() & kCongested) == kCongested;
      const int network = burst.offsets[i].network;
      const auto start = static_cast<int>(payload.offset);
      burst.trim(i, network + outer.ip_size());
      if (payload.ether_type == ether::kBridged) {
        burst.grow_front(i, -start);
      } else {
        resize_behind_link_header(burst, i, static_cast<int>(burst.offsets[i].behind_tags()) - start,
                                  payload.ether_type);
      }
      // What is known of the outer packet's connection says nothing of the inner one's.
      burst.key.word[kWordNotes][i] = payload.key ? note::kTunnelKey : 0;
      burst.key.word[kWordTunnelKey][i] = payload.key.value_or(0);
      if (congested && !pass_on_congestion(burst, i)) run.drops.add(i, DropCause::Congested);
    }
  }

 private:
  std::optional<TunnelKind> kind_;
};

// Its argument is a tunnel's name, or empty.
class PopTunnelType final : public ActionType {
 public:
  std::string_view name() const override { return "pop_tunnel"; }
  Effect effect() const override { return Effect::Unwraps; }

  Bytes parse(const Node& argument) const override {
    if (argument.kind() == Node::Kind::Empty) return {};
    const std::string_view text = argument.text();
    if (const auto kind = find_kind(text)) return Bytes(kTunnelNames[static_cast<unsigned>(*kind)]);
    argument.fail("unknown tunnel " + quote_for_message(text) + suggest(text, kTunnelNames));
  }
  std::string print(ByteView argument) const override { return std::string(argument); }
  std::unique_ptr<Action> create(ByteView argument, const ActionContext& /*context*/) const override {
    return std::make_unique<PopTunnel>(find_kind(argument));
  }

 private:
  static std::optional<TunnelKind> find_kind(std::string_view name) {
    for (unsigned kind = 0; kind < std::size(kTunnelNames); ++kind) {
      if (equals_ignoring_case(name, kTunnelNames[kind])) return static_cast<TunnelKind>(kind);
    }
    return std::nullopt;
  }
};

}  // namespace

const ActionType& pop_tunnel_type() {
  static const PopTunnelType type;
  return type;
}

}  // namespace weir
