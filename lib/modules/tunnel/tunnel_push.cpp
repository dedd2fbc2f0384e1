#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/modules/tunnel/tunnel_wrapper.h"
#include "weir/packet/address_text.h"
#include "weir/packet/address_words.h"
#include "weir/packet/ether.h"
#include "weir/packet/flow_hash.h"
#include "weir/packet/term_text.h"
#include "weir/pipeline/argument.h"
#include "weir/pipeline/path_mtu.h"

namespace weir {
namespace {

class PushTunnel final : public Action {
 public:
  PushTunnel(TunnelKind kind, const TunnelSpec& spec)
      : wrapper_(kind, spec), needs_hash_(spec.port != 0 || spec.has(TunnelSpec::kIpv6)), mtu_(spec.mtu) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    uint32_t hashes[kMaxBurst] = {};
    if (needs_hash_) flow_hashes(burst, packets, hashes);
    if (mtu_ != 0 && mtu_ < 2 * kLongFrame) run.path_mtu->watch(packets);
    wrapper_.wrap_all(burst, packets, hashes, run.drops);
    if (mtu_ == 0) return;
    const PacketMask concerned = packets_above(burst.key.word[kWordLength], mtu_) | run.path_mtu->clamping();
    for (const unsigned i : Bits(packets & concerned & ~run.drops.packets)) run.path_mtu->limit(i, mtu_);
  }

 private:
  TunnelWrapper wrapper_;
  bool needs_hash_;
  uint32_t mtu_;
};

Term parse_one_address(Field field, const Node& node) {
  const Term term = parse_term(field, node, kinds::kAll);
  if (term.form == Term::Form::Exact) return term;
  node.fail(fmt::format("{}: expected one address, not a prefix or a range", field_info(field).name));
}

std::string print_endpoint(const AddressWords& words, bool ipv6) {
  return print_term({.field = Field::SrcIp, .ipv6 = ipv6, .first = address_number(words, ipv6)});
}

// Whether the node holds the second word, as opposed to the first.
bool is_second(const Node& node, std::string_view key, std::string_view first, std::string_view second) {
  if (equals_ignoring_case(node.text(), first)) return false;
  if (equals_ignoring_case(node.text(), second)) return true;
  node.fail(fmt::format("{} is {}; expected {} or {}", key, quote_for_message(node.text()), first, second));
}

class PushTunnelType final : public ActionType {
 public:
  explicit PushTunnelType(TunnelKind kind)
      : kind_(kind), name_(fmt::format("push_{}", kTunnelNames[static_cast<unsigned>(kind)])) {}

  std::string_view name() const override { return name_; }
  Effect effect() const override { return Effect::Wraps; }

  Bytes parse(const Node& argument) const override {
    if (argument.kind() != Node::Kind::Map) refuse_without(argument, "its tunnel");
    require_action_keys(argument, name_, keys());
    const Term source = parse_one_address(Field::SrcIp, require(argument, "src_ip"));
    const Term destination = parse_one_address(Field::DstIp, require(argument, "dst_ip"));
    if (source.ipv6 != destination.ipv6)
      argument.find("dst_ip")->fail("src_ip and dst_ip must both be IPv4 or both be IPv6");
    TunnelSpec spec = usual_tunnel(kind_, source.ipv6);
    spec.source = address_words(source.first, source.ipv6);
    spec.destination = address_words(destination.first, destination.ipv6);
    if (has_vni()) spec.key = parse_action_number(require(argument, "vni"), "vni", 0, 0xffffff);
    for (const Member& member : argument.members()) read_option(member.key.text(), member.value, spec);
    return encode_argument(spec);
  }

  std::string print(ByteView argument) const override {
    const auto spec = decode_argument<TunnelSpec>(argument);
    const bool ipv6 = spec.has(TunnelSpec::kIpv6);
    const TunnelSpec usual = usual_tunnel(kind_, ipv6);
    const auto differs = [&](TunnelSpec::Option option) { return spec.has(option) != usual.has(option); };
    const auto mac_at = [&](unsigned at) {
      return print_mac(uint64_t{load_be16(&spec.macs[at])} << 32 | load_be32(&spec.macs[at + 2]));
    };
    std::string out = "{";
    if (spec.has(TunnelSpec::kKey)) out += fmt::format("{}: {}, ", has_vni() ? "vni" : "key", spec.key);
    out += fmt::format("src_ip: {}, dst_ip: {}", print_endpoint(spec.source, ipv6),
                       print_endpoint(spec.destination, ipv6));
    if (spec.has(TunnelSpec::kSourceMac)) out += fmt::format(R"(, src_mac: "{}")", mac_at(ether::kMacSize));
    if (spec.has(TunnelSpec::kDestinationMac)) out += fmt::format(R"(, dst_mac: "{}")", mac_at(0));
    if (spec.port != usual.port) out += fmt::format(", dst_port: {}", spec.port);
    if (spec.ttl != usual.ttl) out += fmt::format(", ttl: {}", spec.ttl);
    if (spec.tos != 0) out += fmt::format(", dscp: {}", spec.tos >> 2);
    if (spec.has(TunnelSpec::kInheritTos)) out += ", dscp: inherit";
    if (spec.mtu != 0) out += fmt::format(", mtu: {}", spec.mtu);
    if (differs(TunnelSpec::kMayFragment)) out += ", df: false";
    if (differs(TunnelSpec::kChecksum)) out += fmt::format(", checksum: {}", spec.has(TunnelSpec::kChecksum));
    if (differs(TunnelSpec::kCarriesIp)) out += ", payload: ip";
    return out + '}';
  }

  std::unique_ptr<Action> create(ByteView argument, const ActionContext& /*context*/) const override {
    return std::make_unique<PushTunnel>(kind_, decode_argument<TunnelSpec>(argument));
  }

 private:
  bool has_vni() const { return kind_ == TunnelKind::Vxlan || kind_ == TunnelKind::Geneve; }

  std::vector<std::string_view> keys() const {
    std::vector<std::string_view> known = {"src_ip", "dst_ip", "src_mac", "dst_mac",
                                           "ttl",    "dscp",   "df",      "mtu"};
    if (has_vni()) known.emplace_back("vni");
    if (usual_port(kind_) != 0) known.insert(known.end(), {"dst_port", "checksum"});
    if (kind_ == TunnelKind::Gre) known.insert(known.end(), {"key", "payload"});
    return known;
  }

  [[noreturn]] void refuse_without(const Node& argument, std::string_view what) const {
    argument.fail(fmt::format("{0} needs {1}, as in {{{0}: {{{2}src_ip: 192.0.2.1, dst_ip: 192.0.2.2}}}}",
                              name_, what, has_vni() ? "vni: 100, " : ""));
  }

  const Node& require(const Node& argument, std::string_view key) const {
    if (const Node* value = argument.find(key)) return *value;
    refuse_without(argument, fmt::format("`{}`", key));
  }

  static void read_option(std::string_view key, const Node& value, TunnelSpec& spec) {
    const auto choose = [&](TunnelSpec::Option option, bool on) {
      spec.options = on ? spec.options | option : spec.options & ~option;
    };
    if (key == "src_mac" || key == "dst_mac") {
      const bool is_source = key == "src_mac";
      const auto mac =
          static_cast<uint64_t>(parse_one_address(is_source ? Field::SrcMac : Field::DstMac, value).first);
      const uint64_t on_wire = __builtin_bswap64(mac << 16);
      std::memcpy(&spec.macs[is_source ? ether::kMacSize : 0], &on_wire, ether::kMacSize);
      choose(is_source ? TunnelSpec::kSourceMac : TunnelSpec::kDestinationMac, true);
    } else if (key == "key") {
      spec.key = parse_action_number(value, key, 0, UINT32_MAX);
      choose(TunnelSpec::kKey, true);
    } else if (key == "dst_port") {
      spec.port = parse_action_number(value, key, 1, UINT16_MAX);
    } else if (key == "ttl") {
      spec.ttl = parse_action_number(value, key, 1, UINT8_MAX);
    } else if (key == "mtu") {
      spec.mtu = parse_action_number(value, key, 68, UINT16_MAX);
    } else if (key == "dscp") {
      choose(TunnelSpec::kInheritTos, equals_ignoring_case(value.text(), "inherit"));
      if (!spec.has(TunnelSpec::kInheritTos)) spec.tos = parse_action_number(value, key, 0, 63) << 2;
    } else if (key == "df") {
      choose(TunnelSpec::kMayFragment, is_second(value, key, "true", "false"));
    } else if (key == "checksum") {
      choose(TunnelSpec::kChecksum, is_second(value, key, "false", "true"));
    } else if (key == "payload") {
      choose(TunnelSpec::kCarriesIp, is_second(value, key, "ethernet", "ip"));
    }
  }

  TunnelKind kind_;
  std::string name_;
};

}  // namespace

TunnelSpec usual_tunnel(TunnelKind kind, bool ipv6) {
  TunnelSpec spec{.port = usual_port(kind)};
  if (ipv6) spec.options |= TunnelSpec::kIpv6;
  // Receivers drop UDP over IPv6 without one, unless they are told otherwise.
  if (ipv6 && spec.port != 0) spec.options |= TunnelSpec::kChecksum;
  if (kind == TunnelKind::Vxlan || kind == TunnelKind::Geneve) spec.options |= TunnelSpec::kKey;
  if (kind == TunnelKind::Ipip || kind == TunnelKind::Gue) spec.options |= TunnelSpec::kCarriesIp;
  return spec;
}

const ActionType& push_tunnel_type(TunnelKind kind) {
  static const PushTunnelType types[] = {PushTunnelType(TunnelKind::Vxlan),
                                         PushTunnelType(TunnelKind::Geneve), PushTunnelType(TunnelKind::Gre),
                                         PushTunnelType(TunnelKind::Ipip), PushTunnelType(TunnelKind::Gue)};
  return types[static_cast<unsigned>(kind)];
}

}  // namespace weir
