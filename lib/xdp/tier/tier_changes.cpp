// Takes out of force whatever a commit may make wrong.
#include "weir/cls/sets/address_set.h"
#include "weir/pipeline/rule_table.h"
#include "weir/xdp/tier/tier.h"

namespace weir::tier {

void Tier::enforce() noexcept {
  if (!current_) return kernel_.enforce(0, 0, false);
  kernel_.enforce(current_->side(), current_->limit(), current_->is_sampling());
}

unsigned Tier::sides_reaching(RulePosition position) const noexcept {
  unsigned sides = 0;
  if (current_ && current_->reaches(position)) sides |= 1U << current_->side();
  if (next_ && next_->reaches(position)) sides |= 1U << next_->side();
  return sides;
}

void Tier::mark_stale(RulePosition from) noexcept {
  if (current_) current_->mark_stale(from);
  if (next_) next_->mark_stale(from);
  enforce();
}

void Tier::layout_will_change() noexcept {
  note_change();
  mark_stale({});
}

void Tier::rules_will_change(const RuleTable& table, const StageUpdate& update) noexcept {
  if (update.added.empty() && update.removed.empty()) return;
  note_change();
  // Versions that are not void have the policy's layout.
  const PlanVersion* const version = next_ && !next_->is_void() ? next_.get() : current_.get();
  if (version == nullptr || version->is_void()) return;
  const size_t stage = version->find_stage(table).value_or(0);
  if (!is_readable(policy_.layout().stages[stage])) return mark_stale({stage, 0});
  for (const std::span<const StageRule> rules : {update.removed, update.added}) {
    for (const StageRule& rule : rules) {
      const unsigned sides = sides_reaching({stage, rule.order});
      if (sides != 0 && !kernel_.exempt(sides, frame_terms(rule.match))) mark_stale({stage, rule.order});
    }
  }
}

bool Tier::exempt_difference(std::string_view name, const sets::AddressSet& before,
                             const sets::AddressSet& after) noexcept {
  constexpr size_t kMostExempted = 65536;
  unsigned sides = 0;
  for (const PlanVersion* version : {current_.get(), next_.get()}) {
    if (version != nullptr && version->may_depend_on_set(name)) sides |= 1U << version->side();
  }
  if (sides == 0) return true;
  if (std::max(before.range_bound(), after.range_bound()) >
      std::min(before.range_bound(), after.range_bound()) + kMostExempted) {
    return false;
  }
  try {
    const sets::AddressSet::Difference difference = before.difference_to(after);
    bool narrow = difference.added.view().size() + difference.removed.view().size() <= kMostExempted;
    if (!narrow) return false;
    Bytes match;
    const auto exempt_prefix = [&](bool ipv6, FieldValue address, unsigned length) {
      const unsigned bits = ipv6 ? 128 : 32;
      for (const Field field : {Field::SrcIp, Field::DstIp}) {
        match.clear();
        append_term(match, {field, Term::Form::Range, ipv6, address, address | low_bits(bits - length)});
        narrow = narrow && kernel_.exempt(sides, match);
      }
    };
    for (const sets::Addresses* addresses : {&difference.added, &difference.removed}) {
      addresses->view().for_each([&](const sets::AnyRange& range) {
        if (!narrow) return;
        sets::for_each_prefix(range,
                              [&](FieldValue at, unsigned length) { exempt_prefix(range.ipv6, at, length); });
      });
    }
    return narrow;
  } catch (const std::exception&) {
    return false;
  }
}

void Tier::sets_will_change(const sets::Catalog& before, const sets::Catalog& after) noexcept {
  const auto mark_set_stale = [&](const std::string& name) {
    for_each_version([&](PlanVersion& version) { version.mark_set_stale(name); });
  };
  for (const auto& [name, set] : before) {
    const auto next = after.find(name);
    if (next != after.end() && next->second == set) continue;
    note_change();
    if (next == after.end() || !exempt_difference(name, *set, *next->second)) mark_set_stale(name);
  }
  for (const auto& [name, set] : after) {
    if (before.contains(name)) continue;
    note_change();
    mark_set_stale(name);
  }
  enforce();
}

void Tier::rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept {
  if (ids.empty()) return;
  for_each_version([&](PlanVersion& version) { version.rules_left(table, ids); });
  const auto counted = retired_.stages.find(&table);
  if (counted == retired_.stages.end()) return;
  for (const RuleId id : ids) {
    if (id < counted->second.by_rule.size()) counted->second.by_rule[id] = {};
  }
}

void Tier::stage_left(const RuleTable& table) noexcept {
  for_each_version([&](PlanVersion& version) { version.stage_left(table); });
  retired_.stages.erase(&table);
}

}  // namespace weir::tier
