#include "weir/modules/rewrite/vlan.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/packet/full_burst.h"
#include "weir/packet/lanes.h"
#include "weir/pipeline/argument.h"
#include "weir/pipeline/bare_type.h"

namespace weir {
namespace {

constexpr int kTagSize = 4;
constexpr int kMacsSize = 12;
constexpr int kUntaggedSize = 14;
constexpr uint16_t kCustomerTag = 0x8100;
constexpr uint16_t kServiceTag = 0x88a8;
constexpr unsigned kPriorityShift = 13;
constexpr unsigned kHighestVlan = 4094;  // 802.1Q reserves 4095

struct VlanTag {
  uint16_t protocol;
  uint16_t control;
};

// Moves the MAC addresses, so that the frame grows or shrinks just behind them.
[[gnu::always_inline]] inline void resize_behind_macs(Burst& burst, unsigned i, int growth) {
  uint8_t macs[kMacsSize];
  uint8_t* const frame = burst.data[i];
  std::memcpy(macs, frame, sizeof macs);
  burst.grow_front(i, growth);
  burst.offsets[i].shift(growth);
  std::memcpy(frame - growth, macs, sizeof macs);
}

WEIR_AVX2_INLINE bool all_take_a_tag(const Burst& burst) {
  int64_t lacking = 0;
#pragma GCC unroll 4
  for (const HeaderOffsets& offsets : burst.offsets)
    lacking |= kUntaggedSize + kTagSize - static_cast<int64_t>(load_unaligned<uint64_t>(&offsets) & 0xffff);
  return lacking >= 0 && all_have_headroom(burst, kTagSize);
}

// False, with nothing done, unless every frame can take the tag.
WEIR_AVX2 bool tag_full_burst(Burst& burst, uint32_t tag) {
  if (!all_take_a_tag(burst)) return false;
    // Frames start at a cache line, and a store across its edge is slow.
#pragma GCC unroll 4
  for (uint8_t* const frame : burst.data) {
    const auto head = load_unaligned<uint32_t>(frame);
    const auto rest = load_unaligned<uint64_t>(frame + kTagSize);
    std::memcpy(frame - kTagSize, &head, sizeof head);
    std::memcpy(frame, &rest, sizeof rest);
    std::memcpy(frame + sizeof rest, &tag, sizeof tag);
  }
  grow_all_fronts(burst, kTagSize);
  // The sums saturate, so what is absent stays so.
#pragma GCC unroll 4
  for (unsigned at = 0; at < kMaxBurst; at += 4) {
    const __m256i before = lanes::load8(burst.offsets + at);
    lanes::store8(burst.offsets + at,
                  _mm256_adds_epu16(before, _mm256_srli_epi64(_mm256_set1_epi16(kTagSize), 16)));
  }
  return true;
}

class PushVlan final : public Action {
 public:
  explicit PushVlan(VlanTag tag) : bytes_(__builtin_bswap32(uint32_t{tag.protocol} << 16 | tag.control)) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    const uint32_t tag = bytes_;
    if (packets == ~PacketMask{0} && has_avx2() && tag_full_burst(burst, tag)) return;
    for (const unsigned i : Bits(packets)) {
      if (burst.offsets[i].behind_tags() >= kUntaggedSize + 2 * kTagSize) {
        run.drops.add(i, DropCause::ThirdVlan);
      } else if (burst.headroom(i) < kTagSize) {
        run.drops.add(i, DropCause::NoHeadroom);
      } else {
        resize_behind_macs(burst, i, kTagSize);
        std::memcpy(burst.data[i] + kMacsSize, &tag, kTagSize);
      }
    }
  }

 private:
  uint32_t bytes_;
};

class PopVlan final : public Action {
 public:
  void apply(Burst& burst, PacketMask packets, ActionRun& /*run*/) const noexcept override {
    for (const unsigned i : Bits(packets)) {
      if (burst.offsets[i].behind_tags() > kUntaggedSize) resize_behind_macs(burst, i, -kTagSize);
    }
  }
};

uint16_t parse_tag_protocol(const Node& node) {
  const std::string_view text = node.text();
  if (equals_ignoring_case(text, "802.1q") || parse_number(text) == kCustomerTag) return kCustomerTag;
  if (equals_ignoring_case(text, "802.1ad") || parse_number(text) == kServiceTag) return kServiceTag;
  node.fail(fmt::format("the protocol is {}; expected 802.1q or 802.1ad", quote_for_message(text)));
}

class PushVlanType final : public ActionType {
 public:
  std::string_view name() const override { return "push_vlan"; }
  Offloadable offloadable(ByteView /*argument*/) const override { return Offloadable::Yes; }

  Bytes parse(const Node& argument) const override {
    const bool is_long = argument.kind() == Node::Kind::Map;
    if (is_long) require_action_keys(argument, name(), {"id", "prio", "protocol"});
    const Node* const id = is_long ? argument.find("id") : &argument;
    if (id == nullptr || id->kind() != Node::Kind::Scalar)
      argument.fail("push_vlan needs a VLAN id; write {push_vlan: 100} or {push_vlan: {id: 100, prio: 5}}");
    VlanTag tag{kCustomerTag,
                static_cast<uint16_t>(parse_action_number(*id, "the VLAN id", 0, kHighestVlan))};
    if (!is_long) return encode_argument(tag);
    if (const Node* priority = argument.find("prio"))
      tag.control |= parse_action_number(*priority, "prio", 0, 7) << kPriorityShift;
    if (const Node* protocol = argument.find("protocol")) tag.protocol = parse_tag_protocol(*protocol);
    return encode_argument(tag);
  }

  std::string print(ByteView argument) const override {
    const auto tag = decode_argument<VlanTag>(argument);
    const unsigned id = tag.control & 0xfff;
    std::string more;
    if (tag.control != id) more += fmt::format(", prio: {}", tag.control >> kPriorityShift);
    if (tag.protocol == kServiceTag) more += ", protocol: 802.1ad";
    return more.empty() ? std::to_string(id) : fmt::format("{{id: {}{}}}", id, more);
  }

  std::unique_ptr<Action> create(ByteView argument, const ActionContext& /*context*/) const override {
    return std::make_unique<PushVlan>(decode_argument<VlanTag>(argument));
  }
};

}  // namespace

const ActionType& push_vlan_type() {
  static const PushVlanType type;
  return type;
}

const ActionType& pop_vlan_type() {
  static const BareActionType<PopVlan> type("pop_vlan", ActionType::Offloadable::Yes);
  return type;
}

}  // namespace weir
