#include "weir/xdp/flows/key_parts.h"

#include "weir/packet/field_bits.h"
#include "weir/packet/kinds.h"
#include "weir/xdp/bpf/flow_format.h"

namespace weir::flows {
namespace {

struct HeldBits {
  KeyWord word;
  uint32_t bits;
  uint64_t parts = 0;  // that the key needs for them
};

// What read_flow in bpf/flow.h takes from a frame, and write_headers puts back.
constexpr HeldBits kHeldBits[] = {
    {kWordTag, 0xffff},
    {kWordPorts, ~0U},
    {kWordSrc0, ~0U},
    {kWordDst0, ~0U},
    {kWordSrc1, ~0U},
    {kWordDst1, ~0U},
    {kWordSrc2, ~0U},
    {kWordDst2, ~0U},
    {kWordSrc3, ~0U},
    {kWordDst3, ~0U},
    {kWordIp, 0xffff},
    {kWordIp, 0xffff0000, WEIR_FLOWS_BY_LENGTH | WEIR_FLOWS_BY_PADDING},
    {kWordTransport, WEIR_FLOW_TCP_FLAGS, WEIR_FLOWS_BY_FLAGS},
    {kWordLink, 0xffff | 3U << link::kTagKindShift},
    {kWordVlans, ~0U},
    {kWordDstMac, ~0U},
    {kWordSrcMac, ~0U},
    {kWordMacTails, ~0U},
    {kWordInPort, 0xff},
    {kWordLength, ~0U, WEIR_FLOWS_BY_LENGTH},
    {kWordIpMore, ip_more::kLabel, WEIR_FLOWS_BY_LABEL},
    {kWordIpMore, ip_more::kDontFragment, WEIR_FLOWS_BY_DONT_FRAGMENT},
    {kWordIpMore, ip_more::kLastFragment},  // no flow has fragments
};

// Packets in PPPoE or behind labels make no flows.
constexpr bool is_in_flows(const FieldInfo& info) {
  return (kinds::with_field(info) & kinds::kWithPorts & kinds::kBare) != 0;
}

constexpr bool is_held(const FieldInfo& info) {
  KeyMask left = value_bits(info);
  for (const HeldBits& held : kHeldBits) left[held.word] &= ~held.bits;
  return words_of(left) == 0;
}
static_assert(all_fields([](const FieldInfo& info) {
                return !info.has(trait::kInFlowKey) || !is_in_flows(info) || is_held(info);
              }),
              "weir_flow_key must hold each field that is kInFlowKey");

// What read_rewrite finds in a frame, and weir_rewrite_flow writes.
constexpr Field kRewrittenFields[] = {Field::SrcMac,  Field::DstMac,  Field::VlanId, Field::VlanPrio,
                                      Field::CvlanId, Field::SrcIp,   Field::DstIp,  Field::IpTos,
                                      Field::IpTtl,   Field::SrcPort, Field::DstPort};
static_assert(all_fields([](const FieldInfo& info) {
                return !info.has(trait::kInFrame | trait::kSetInXdp) || !is_in_flows(info) ||
                       std::ranges::count(kRewrittenFields, info.id) != 0;
              }),
              "weir_rewrite_flow must write each field that is kSetInXdp");

}  // namespace

uint64_t key_parts_for(const KeyMask& bits_read) {
  uint64_t parts = 0;
  for (const HeldBits& held : kHeldBits) parts |= (bits_read[held.word] & held.bits) != 0 ? held.parts : 0;
  return parts;
}

bool goes_beyond_flow_key(const KeyMask& bits_read) {
  return !all_fields([&](const FieldInfo& info) {
    return !info.has(trait::kInFrame) || info.has(trait::kInFlowKey) || !overlap(value_bits(info), bits_read);
  });
}

}  // namespace weir::flows
