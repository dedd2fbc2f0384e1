// Open vSwitch translates a connection's packets at ct(nat). weir translates the destination at the first
// stage that tracks, and the source on the way out. A flow that could tell the difference is refused.
#include <algorithm>
#include <array>

#include "weir/import/ovs/bridge.h"

namespace weir::ovs {
namespace {

// A set of these says how packets can be at some point.
constexpr unsigned kMayBeUntracked = 1;
constexpr unsigned kMayBeTracked = 2;

Masked ct_state_of(const Flow& flow) {
  const auto found = flow.match.find(slot_of(Field::CtState));
  return found == flow.match.end() ? Masked{} : found->second;
}

unsigned meeting(const Flow& flow, unsigned arriving) {
  const Masked state = ct_state_of(flow);
  if (state.value != 0) return arriving & kMayBeTracked;
  return (state.mask & kCtTracked) != 0 ? arriving & kMayBeUntracked : arriving;
}

std::array<unsigned, 255> arriving_at_tables(const Bridge& bridge) {
  std::array<unsigned, 255> arriving{kMayBeUntracked};
  for (auto before = decltype(arriving){}; before != arriving;) {
    before = arriving;
    for (const Flow& flow : bridge.flows) {
      unsigned packets = meeting(flow, arriving[flow.table]);
      for (const FlowAction& action : flow.actions) {
        if (packets != 0 && action.kind == FlowAction::Kind::Set && action.slot == Slot::Tracked)
          packets = action.bits.value != 0 ? kMayBeTracked : kMayBeUntracked;
        if (action.kind == FlowAction::Kind::Goto) arriving[action.number] |= packets;
      }
    }
  }
  return arriving;
}

bool has_action(const Flow& flow, bool (*is_wanted)(const FlowAction&)) {
  return std::any_of(flow.actions.begin(), flow.actions.end(), is_wanted);
}

bool starts_tracking(const Flow& flow) {
  return (ct_state_of(flow).mask & ~FieldValue{kCtTracked}) != 0 ||
         has_action(flow, [](const FlowAction& action) {
           return action.kind == FlowAction::Kind::Commit && !action.text.empty();
         });
}

}  // namespace

void check_translations(const Bridge& bridge, Listener& listener) {
  if (!bridge.has_nat) return;
  const auto refuse = [&](Position at, const char* why) { listener.error(InputError(why, at)); };
  if (bridge.lookup_without_nat)
    refuse(*bridge.lookup_without_nat,
           "weir translates a connection's packets whenever it looks them up; add `nat` to this ct()");
  const auto arriving = arriving_at_tables(bridge);
  unsigned first_tracking = UINT32_MAX;
  for (const Flow& flow : bridge.flows)
    first_tracking = std::min(first_tracking, starts_tracking(flow) ? flow.table : UINT32_MAX);

  for (const Flow& flow : bridge.flows) {
    const auto reads = [&](Field address, Slot ipv6_address, Field port) {
      return flow.match.contains(slot_of(address)) || flow.match.contains(ipv6_address) ||
             flow.match.contains(slot_of(port));
    };
    const bool is_new = (ct_state_of(flow).value & kCtNew) != 0;
    const unsigned packets = is_new ? 0 : meeting(flow, arriving[flow.table]);
    if (reads(Field::SrcIp, Slot::Ipv6Source, Field::SrcPort) && (packets & kMayBeTracked) != 0)
      refuse(
          flow.at,
          "weir has not yet translated the source here; match on it before ct(), or only with ct_state=+new");
    if (reads(Field::DstIp, Slot::Ipv6Destination, Field::DstPort) &&
        (packets & (flow.table < first_tracking ? kMayBeTracked : kMayBeUntracked)) != 0) {
      refuse(flow.at,
             "weir translates the destination from the first table that commits or reads ct_state on, so "
             "ct(nat,table=...) "
             "must lead there from an earlier table");
    }
    if (has_action(flow, [](const FlowAction& action) { return action.only_sends(); }) &&
        flow.actions.back().kind == FlowAction::Kind::Goto)
      refuse(flow.at,
             "weir finishes a translation only in the last table, so with NAT no earlier one may output");
  }
}

}  // namespace weir::ovs
