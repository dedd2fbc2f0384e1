#include "weir/xdp/tier/effect.h"

#include <algorithm>

#include "weir/cls/bpf/bpf.h"
#include "weir/cls/bpf/source.h"
#include "weir/cls/flower/flower.h"
#include "weir/modules/rewrite/set_field.h"
#include "weir/modules/rewrite/swap_mac.h"
#include "weir/pipeline/action.h"

namespace weir::tier {
namespace {

using ActionKind = ActionType::Effect;

// Nothing but a match depends on these, and a packet can reach the host without their new values.
constexpr FieldBits kIncidentalFields = bit_of(Field::SrcMac) | bit_of(Field::DstMac) |
                                        bit_of(Field::VlanPrio) | bit_of(Field::IpTos) |
                                        bit_of(Field::IpTtl) | bit_of(Field::Ipv6Label) | bit_of(Field::Mark);

// What a later rule could see of the actions. Nothing if XDP cannot do without them, even in a worker's
// place.
std::optional<FieldBits> fields_rewritten_by(const Treatment& treatment) {
  FieldBits fields = 0;
  for (const ActionSpec& action : treatment.actions) {
    const ActionKind kind = action.type->effect();
    if (action.type == &set_field_type() || action.type == &mark_type()) {
      fields |= fields_read_by(action.argument);
    } else if (action.type == &swap_mac_type()) {
      fields |= bit_of(Field::SrcMac) | bit_of(Field::DstMac);
    } else if (kind != ActionKind::Marks && kind != ActionKind::Meters && kind != ActionKind::Directs &&
               kind != ActionKind::GoesOn && kind != ActionKind::Routes &&
               action.type->name() != "clamp_mss") {
      return std::nullopt;
    }
  }
  return (fields & ~kIncidentalFields) == 0 ? std::optional(fields) : std::nullopt;
}

}  // namespace

FieldBits fields_read_by(ByteView match) {
  FieldBits fields = 0;
  Term term;
  for (TermReader reader(match); reader.next(term);) fields |= bit_of(term.field);
  return fields;
}

Effect effect_of(const Treatment& treatment, bool monitor) {
  const auto count = [&](ActionKind kind) {
    return static_cast<size_t>(std::ranges::count_if(
        treatment.actions, [&](const ActionSpec& action) { return action.type->effect() == kind; }));
  };
  const auto when = [](bool possible, XdpAction action) { return possible ? action : XdpAction::Unknown; };
  const bool plain = count(ActionKind::Marks) == treatment.actions.size();
  const bool looks_further = count(ActionKind::GoesOn) != 0;
  if (monitor)
    return {when(count(ActionKind::Meters) == 0 && !looks_further, XdpAction::GoOn), XdpAction::GoOn};
  if (treatment.verdict == Treatment::Kind::Drop) return {when(plain, XdpAction::Drop), XdpAction::Drop};

  // Behind `go_on`, a later rule's drop wins over this one's verdict.
  const Holding holding = looks_further ? Holding::BothWays : Holding::Always;
  const std::optional<FieldBits> rewrites = fields_rewritten_by(treatment);
  if (treatment.verdict == Treatment::Kind::Pass)
    return {when(plain, XdpAction::Pass), when(rewrites.has_value(), XdpAction::Pass), holding};
  // Without workers the kernel can do the same: it takes what is for this host, and forwards if it may.
  if (treatment.routes()) return {XdpAction::Unknown, when(rewrites.has_value(), XdpAction::Pass), holding};
  if (!treatment.goes_on()) return {XdpAction::Send, XdpAction::Send, holding};
  const bool is_idle = looks_further && rewrites && treatment.verdict == Treatment::Kind::Next;
  return {when(plain, XdpAction::GoOn), when(rewrites.has_value(), XdpAction::GoOn),
          is_idle ? Holding::Never : holding, rewrites.value_or(0)};
}

uint32_t go_on_place(const Treatment& treatment) {
  for (const ActionSpec& action : treatment.actions) {
    if (const uint32_t place = action.type->go_on_place(action.argument); place != 0) return place;
  }
  return 0;
}

uint32_t own_sample_rate(const Treatment& treatment) {
  for (const ActionSpec& action : treatment.actions) {
    if (const uint32_t rate = action.type->sample_rate(action.argument); rate != 0) return rate;
  }
  return 0;
}

bool is_readable(const StageSpec& stage) { return stage.type == &flower_type(); }

bool only_filters(const StageSpec& stage, ByteView match, const Treatment& treatment) {
  // An eBPF program may give a verdict of its own.
  if (stage.type == &bpf_type() && bpf::Source::decode(match).kind == bpf::Source::Kind::Object) return false;
  return treatment.verdict == Treatment::Kind::Drop ||
         (treatment.verdict == Treatment::Kind::Next && fields_rewritten_by(treatment) == 0);
}

}  // namespace weir::tier
