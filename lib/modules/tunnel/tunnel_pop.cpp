#include "weir/base/text.h"
#include "weir/modules/tunnel/tunnel_reader.h"
#include "weir/packet/ether.h"
#include "weir/packet/link_header.h"
#include "weir/packet/parser.h"
#include "weir/pipeline/path_mtu.h"

namespace weir {
namespace {

enum Ecn : uint32_t { kNotEct, kEct1, kEct0, kCongested, kEcnBits = kCongested };
constexpr uint32_t kShortestFrame = 60;

// RFC 6040 4.2: a mark made on the tunnel's path shows in the inner packet. False if congestion cannot show
// there, and so must show as a loss.
bool pass_on_mark(Burst& burst, unsigned i, uint32_t outer) {
  Malformed causes[kMaxBurst];
  if (parse_burst(burst, PacketMask{1} << i, 0, causes) != 0) return true;
  HeaderEditor inner(burst, i);
  const uint32_t own = inner.has(tag::kIp) ? inner.tos() & kEcnBits : kNotEct;
  if (own == kNotEct) return outer != kCongested;
  if (own != kCongested) inner.set_tos((inner.tos() & ~kEcnBits) | outer);
  return true;
}

// Nothing says how much room lies behind a frame, so it moves to the front. Zeros must not complete a header
// or a packet that was cut short.
bool pad_frame(Burst& burst, unsigned i) {
  const uint32_t length = burst.length[i];
  const uint32_t lacking = kShortestFrame - length;
  Malformed causes[kMaxBurst];
  if (!burst.is_whole(i) || parse_burst(burst, PacketMask{1} << i, 0, causes) != 0) return true;
  if (burst.headroom(i) < lacking) return false;
  burst.grow_front(i, static_cast<int>(lacking));
  std::memmove(burst.data[i], burst.data[i] + lacking, length);
  std::memset(burst.data[i] + length, 0, lacking);
  return true;
}

class PopTunnel final : public Action {
 public:
  explicit PopTunnel(std::optional<TunnelKind> kind) : kind_(kind) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    const uint8_t* starts[kMaxBurst];
    uint16_t overheads[kMaxBurst];
    PacketMask bridged = 0;
    for (const unsigned i : Bits(packets)) {
      const TunnelPayload payload = read_tunnel(burst, i, kind_, true);
      if (payload.fault != DropCause::None) {
        run.drops.add(i, payload.fault);
        continue;
      }
      const HeaderEditor outer(burst, i);
      const uint32_t mark = outer.tos() & kEcnBits;
      const int network = burst.offsets[i].network;
      const auto start = static_cast<int>(payload.offset);
      burst.trim(i, network + outer.ip_size());
      starts[i] = burst.data[i] + start;
      overheads[i] = start - network;
      if (payload.ether_type == ether::kBridged) {
        burst.grow_front(i, -start);
        bridged |= just_packet(i);
        overheads[i] += size_with_tags(burst.data[i], burst.length[i]);
      } else {
        resize_behind_link_header(burst, i, static_cast<int>(burst.offsets[i].behind_tags()) - start,
                                  payload.ether_type);
      }
      // What is known of the outer packet's connection says nothing of the inner one's.
      burst.key.word[kWordNotes][i] = payload.has_key ? note::kTunnelKey : 0;
      burst.key.word[kWordTunnelKey][i] = payload.key;
      if ((mark == kCongested || mark == kEct1) && !pass_on_mark(burst, i, mark)) {
        run.drops.add(i, DropCause::Congested);
      } else if (burst.wire_length(i) < kShortestFrame && !pad_frame(burst, i)) {
        run.drops.add(i, DropCause::NoHeadroom);
      }
    }
    run.answers->left_tunnels(packets & ~run.drops.packets, bridged, starts);
    run.path_mtu->left_tunnels(packets & ~run.drops.packets, overheads);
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
