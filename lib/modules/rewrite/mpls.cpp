#include "weir/modules/rewrite/mpls.h"

#include <fmt/core.h>

#include "weir/packet/encapsulation.h"
#include "weir/packet/ether.h"
#include "weir/packet/header_editor.h"
#include "weir/packet/link_header.h"
#include "weir/packet/term_text.h"
#include "weir/pipeline/argument.h"

namespace weir {
namespace {

constexpr unsigned kLabelShift = 12;
constexpr unsigned kClassShift = 9;
constexpr uint32_t kLabelTtl = 0xff;  // in an argument, zero asks for the packet's own

class PushMpls final : public Action {
 public:
  explicit PushMpls(uint32_t entry) : entry_(entry) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    for (const unsigned i : Bits(packets)) {
      const HeaderEditor packet(burst, i);
      const bool is_ip = packet.has(tag::kIp) && burst.offsets[i].encapsulation == 0;
      if (!is_ip && !ether::is_mpls(packet.ether_type())) {
        run.drops.add(i, DropCause::NotIp);
      } else if (burst.headroom(i) < kLabelSize) {
        run.drops.add(i, DropCause::NoHeadroom);
      } else {
        uint32_t entry = entry_ | (is_ip ? kBottomOfStack : 0);
        if ((entry & kLabelTtl) == 0) entry |= is_ip ? packet.ttl() : packet.behind_tags()[3];
        store_be32(resize_behind_link_header(burst, i, kLabelSize, ether::kMpls), entry);
      }
    }
  }

 private:
  uint32_t entry_;
};

class PopMpls final : public Action {
 public:
  explicit PopMpls(uint16_t ether_type) : ether_type_(ether_type) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    for (const unsigned i : Bits(packets)) {
      const HeaderEditor packet(burst, i);
      if (!ether::is_mpls(packet.ether_type())) continue;
      const bool is_last = (load_be32(packet.behind_tags()) & kBottomOfStack) != 0;
      const uint32_t type = !is_last ? packet.ether_type() : ether_type_ != 0 ? ether_type_ : guess(burst, i);
      if (type == 0) {
        run.drops.add(i, DropCause::NotIp);
      } else {
        resize_behind_link_header(burst, i, -int{kLabelSize}, type);
      }
    }
  }

 private:
  static uint32_t guess(const Burst& burst, unsigned i) {
    const unsigned at = burst.offsets[i].behind_tags() + kLabelSize;
    const unsigned version = at < burst.length[i] ? burst.data[i][at] >> 4 : 0;
    return version == 4 ? ether::kIpv4 : version == 6 ? ether::kIpv6 : 0;
  }

  uint16_t ether_type_;  // behind the last label; zero to go by the IP version
};

class PushMplsType final : public ActionType {
 public:
  std::string_view name() const override { return "push_mpls"; }
  Effect effect() const override { return Effect::Wraps; }

  Bytes parse(const Node& argument) const override {
    const bool is_long = argument.kind() == Node::Kind::Map;
    if (is_long) require_action_keys(argument, name(), {"label", "tc", "ttl"});
    const Node* const label = is_long ? argument.find("label") : &argument;
    if (label == nullptr || label->kind() != Node::Kind::Scalar)
      argument.fail("push_mpls needs a label; write {push_mpls: 100} or {push_mpls: {label: 100, ttl: 64}}");
    auto entry = static_cast<uint32_t>(parse_action_number(*label, "the label", 0, 0xfffff) << kLabelShift);
    if (!is_long) return encode_argument(entry);
    if (const Node* tc = argument.find("tc")) entry |= parse_action_number(*tc, "tc", 0, 7) << kClassShift;
    if (const Node* ttl = argument.find("ttl")) entry |= parse_action_number(*ttl, "ttl", 1, kLabelTtl);
    return encode_argument(entry);
  }

  std::string print(ByteView argument) const override {
    const auto entry = decode_argument<uint32_t>(argument);
    std::string more;
    if (const uint32_t tc = entry >> kClassShift & 7; tc != 0) more += fmt::format(", tc: {}", tc);
    if ((entry & kLabelTtl) != 0) more += fmt::format(", ttl: {}", entry & kLabelTtl);
    const uint32_t label = entry >> kLabelShift;
    return more.empty() ? std::to_string(label) : fmt::format("{{label: {}{}}}", label, more);
  }

  std::unique_ptr<Action> create(ByteView argument, const ActionContext& /*context*/) const override {
    return std::make_unique<PushMpls>(decode_argument<uint32_t>(argument));
  }
};

class PopMplsType final : public ActionType {
 public:
  std::string_view name() const override { return "pop_mpls"; }
  Effect effect() const override { return Effect::Unwraps; }

  Bytes parse(const Node& argument) const override {
    if (argument.kind() == Node::Kind::Empty) return encode_argument(uint16_t{0});
    const Term type = parse_term(Field::EthType, argument, kinds::kAll);
    if (type.form != Term::Form::Exact || type.first < 0x600)
      argument.fail("pop_mpls takes the one Ethernet type behind the last label, as in {pop_mpls: ipv4}");
    return encode_argument(static_cast<uint16_t>(type.first));
  }

  std::string print(ByteView argument) const override {
    const auto type = decode_argument<uint16_t>(argument);
    return type == 0 ? "" : print_term({.field = Field::EthType, .first = type});
  }

  std::unique_ptr<Action> create(ByteView argument, const ActionContext& /*context*/) const override {
    return std::make_unique<PopMpls>(decode_argument<uint16_t>(argument));
  }
};

}  // namespace

const ActionType& push_mpls_type() {
  static const PushMplsType type;
  return type;
}

const ActionType& pop_mpls_type() {
  static const PopMplsType type;
  return type;
}

}  // namespace weir
