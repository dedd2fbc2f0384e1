#include "weir/import/ovs/mark_layout.h"

#include <fmt/core.h>

#include <bit>

namespace weir::ovs {
namespace {

std::string register_name(Slot slot) {
  switch (slot) {
    case Slot::PacketMark:
      return "pkt_mark";
    case Slot::Metadata:
      return "metadata";
    case Slot::Tracked:
      return "whether the packet has been through ct()";
    case Slot::Tagged:
      return "whether the frame has a VLAN tag";
    case Slot::BottomLabel:
      return "mpls_bos";
    case Slot::Tunnel:
      return "the tunnel port of arrival";
    default:
      return fmt::format("reg{}", static_cast<unsigned>(slot) - static_cast<unsigned>(Slot::Register0));
  }
}

}  // namespace

bool needs_lack_of_tag(const Values& match) {
  const auto tag = match.find(Slot::VlanTci);
  return tag != match.end() && tag->second.value == 0;
}

MarkLayout::MarkLayout(const Bridge& bridge) : ever_set_{{Slot::Tagged, 1}, {Slot::BottomLabel, 1}} {
  for (const Flow& flow : bridge.flows) {
    for (const FlowAction& action : flow.actions) {
      if (action.kind == FlowAction::Kind::Set) ever_set_[action.slot] |= action.bits.value;
    }
  }
  for (const Flow& flow : bridge.flows) {
    for (const auto& [slot, bits] : flow.match) {
      if (lives_in_mark(slot)) give_room(slot, bits, flow.at);
    }
  }
  for (const Flow& flow : bridge.flows) {
    if (needs_lack_of_tag(flow.match)) give_room(Slot::Tagged, {0, 1}, flow.at);
    if (flow.match.contains(slot_of(Field::CtState)) || flow.match.contains(Slot::CtZone))
      give_room(Slot::Tracked, {0, 1}, flow.at);
  }
  for (const Port& port : bridge.ports) {
    if (!port.tunnel) continue;
    ever_set_[Slot::Tunnel] |= port.tunnel->id;
    give_room(Slot::Tunnel, {0, port.tunnel->id}, port.tunnel->at);
  }
}

void MarkLayout::give_room(Slot slot, Masked read, Position at) {
  for (auto left = static_cast<uint64_t>(read.mask & ever_set_[slot]); left != 0; left &= left - 1) {
    const auto bit = static_cast<unsigned>(std::countr_zero(left));
    if (places_.contains({slot, bit})) continue;
    if (taken_ == UINT32_MAX)
      throw InputError("with this flow, the registers need more than the 32 bits of weir's mark", at);
    const bool stays = slot < Slot::Tracked && bit < 32 && (taken_ >> bit & 1) == 0;
    const unsigned place = stays ? bit : 31 - std::countl_one(taken_);
    places_[{slot, bit}] = place;
    taken_ |= 1U << place;
  }
}

std::optional<Masked> MarkLayout::to_match(Slot slot, Masked bits) const {
  const auto set = ever_set_.find(slot);
  if ((bits.value & ~(set == ever_set_.end() ? 0 : set->second)) != 0) return std::nullopt;
  return to_write(slot, bits);
}

Masked MarkLayout::to_write(Slot slot, Masked bits) const {
  Masked mark;
  for (auto each = places_.lower_bound({slot, 0}); each != places_.end() && each->first.first == slot;
       ++each) {
    const unsigned bit = each->first.second;
    mark.overwrite({(bits.value >> bit & 1) << each->second, (bits.mask >> bit & 1) << each->second});
  }
  return mark;
}

std::vector<std::string> MarkLayout::describe() const {
  std::map<Slot, uint32_t> masks;
  for (const auto& [bit, place] : places_) masks[bit.first] |= 1U << place;
  std::vector<std::string> lines;
  lines.reserve(masks.size());
  for (const auto& [slot, mask] : masks)
    lines.push_back(fmt::format("mark {:#010x}: {}", mask, register_name(slot)));
  return lines;
}

}  // namespace weir::ovs
