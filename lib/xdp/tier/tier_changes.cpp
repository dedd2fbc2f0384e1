// Takes out of force whatever a commit may make wrong.
#include "weir/cls/sets/address_set.h"
#include "weir/pipeline/rule_table.h"
#include "weir/xdp/tier/tier.h"

namespace weir::tier {
namespace {

// Each pending change costs every packet a test, so a stream of bans gets only these before its exemptions.
constexpr size_t kPendingForBans = 4;

bool starts_with_source(ByteView match) {
  Term term;
  return TermReader(match).next(term) && term.field == Field::SrcIp;
}

// Whether the program can test the match as it is.
bool can_be_pending(ByteView match) {
  size_t tests = 0;
  Term term;
  for (TermReader reader(match); reader.next(term) && tests <= PlanLimits().tests_in_match;)
    tests += term.names_set() ? PlanLimits().tests_in_match + 1 : xdp_tests_for(term);
  return tests <= PlanLimits().tests_in_match;
}

Bytes match_address(Field field, const sets::AnyRange& range) {
  Bytes match;
  append_term(match, {field, Term::Form::Range, range.ipv6, range.first, range.last});
  return match;
}

}  // namespace

void Tier::enforce() noexcept {
  kernel_.enforce(current_ ? std::optional(current_->enforcement()) : std::nullopt);
}

unsigned Tier::sides_reaching(RulePosition position) const noexcept {
  unsigned sides = 0;
  if (current_ && current_->reaches(position)) sides |= 1U << current_->side();
  if (next_ && next_->reaches(position)) sides |= 1U << next_->side();
  return sides;
}

void Tier::leave_uncovered(RulePosition from) noexcept {
  uncovered_.from = std::min(uncovered_.from.value_or(from), from);
}

void Tier::layout_will_change() noexcept {
  note_change();
  leave_uncovered({});
  uncovered_.layout = true;
}

// Returns whether all of the sides had room, within the first `most`.
bool Tier::add_pending(unsigned sides, std::span<const PendingChange> changes, size_t most) noexcept {
  const auto is_meant = [&](const PlanVersion* version) {
    return version != nullptr && (sides >> version->side() & 1) != 0;
  };
  for (const PlanVersion* version : {current_.get(), next_.get()}) {
    if (is_meant(version) && version->pending_count() + changes.size() > most) return false;
  }
  for (PlanVersion* version : {current_.get(), next_.get()}) {
    for (const PendingChange& change : is_meant(version) ? changes : changes.first(0))
      version->add_pending(change);
  }
  enforce();
  return true;
}

bool Tier::cover_rule(unsigned sides, ByteView match, RulePosition position, bool tightens) noexcept {
  try {
    if (!can_be_pending(match)) return kernel_.exempt(sides, match);
    const PendingChange changes[] = {{Bytes(match), position, "", tightens}};
    return add_pending(sides, changes, starts_with_source(match) ? kPendingForBans : kMostPending) ||
           kernel_.exempt(sides, match) || add_pending(sides, changes, kMostPending);
  } catch (const std::exception&) {
    return false;
  }
}

void Tier::rules_will_change(const RuleTable& table, const StageUpdate& update) noexcept {
  if (update.added.empty() && update.removed.empty()) return;
  note_change();
  // Versions that are not void have the policy's layout.
  const PlanVersion* const version = next_ && !next_->is_void() ? next_.get() : current_.get();
  if (uncovered_.layout || version == nullptr || version->is_void()) return leave_uncovered({});
  const size_t stage = version->find_stage(table).value_or(0);
  const StageSpec& spec = policy_.layout().stages[stage];
  if (!is_readable(spec)) return leave_uncovered({stage, 0});
  for (const bool added : {false, true}) {
    for (const StageRule& rule : added ? update.added : update.removed) {
      const RulePosition position{stage, rule.order};
      const unsigned sides = sides_reaching(position);
      if (sides == 0 || (uncovered_.from && position >= *uncovered_.from)) continue;
      const XdpAction held = effect_of(table.outcomes()[rule.id]->treatment, spec.monitor).held;
      const bool loosens = spec.monitor || held == (added ? XdpAction::Pass : XdpAction::Drop);
      // A match without its notes is wider. One that this leaves empty would cover all traffic.
      const ByteView match = frame_terms(rule.match);
      if (match.empty() || !cover_rule(sides, match, position, !loosens)) leave_uncovered(position);
    }
  }
}

bool Tier::cover_difference(const std::string& name, const sets::AddressSet& before,
                            const sets::AddressSet& after) {
  constexpr size_t kMostExempted = 65536;
  unsigned sides = 0;
  for (const PlanVersion* version : {current_.get(), next_.get()}) {
    if (version != nullptr && version->may_depend_on_set(name)) sides |= 1U << version->side();
  }
  if (sides == 0) return true;
  const auto [fewer, more] = std::minmax({before.range_bound(), after.range_bound()});
  if (more > fewer + kMostExempted) return false;
  const sets::AddressSet::Difference difference = before.difference_to(after);
  if (difference.added.view().size() + difference.removed.view().size() > kMostExempted) return false;

  std::vector<PendingChange> changes;
  for (const sets::Addresses* addresses : {&difference.added, &difference.removed}) {
    addresses->view().for_each([&](const sets::AnyRange& range) {
      for (const Field field : {Field::SrcIp, Field::DstIp})
        changes.push_back({.match = match_address(field, range), .set = name});
    });
  }
  const auto exempt = [&](const PendingChange& change) { return kernel_.exempt(sides, change.match); };
  return add_pending(sides, changes, kPendingForBans) || std::ranges::all_of(changes, exempt) ||
         add_pending(sides, changes, kMostPending);
}

void Tier::sets_will_change(const sets::Catalog& before, const sets::Catalog& after) noexcept {
  if (before == after) return;
  note_change();
  try {
    for (const auto& [name, set] : before) {
      const auto next = after.find(name);
      if (uncovered_.layout || (next != after.end() && next->second == set)) continue;
      if (next == after.end() || !cover_difference(name, *set, *next->second))
        uncovered_.sets.push_back(name);
    }
    // Only a plan that is still being copied can have a rule on a set that is new.
    for (const auto& [name, set] : after) {
      if (next_ && !before.contains(name)) next_->mark_set_stale(name);
    }
  } catch (const std::exception&) {
    leave_uncovered({});
  }
}

void Tier::mark_uncovered_stale() noexcept {
  for (PlanVersion* version : {current_.get(), next_.get()}) {
    if (version == nullptr) continue;
    if (uncovered_.from) version->mark_stale(*uncovered_.from);
    for (const std::string& name : uncovered_.sets) version->mark_set_stale(name);
  }
  enforce();
}

// Until here the plan in force was the whole policy as it had been, so a kill leaves the old one or the new.
void Tier::committed() noexcept {
  if (!uncovered_.from && uncovered_.sets.empty()) return;
  const Clock::time_point start = Clock::now();
  bool caught_up = false;
  if (current_ && (uncovered_.layout || start >= may_wait_again_)) {
    try {
      catch_up();
      caught_up = true;
    } catch (const std::exception& error) {
      note_failure(error);
    }
    const Clock::time_point end = Clock::now();
    may_wait_again_ = end + options_.pause_after_waiting * (end - start);
  }
  if (!caught_up) mark_uncovered_stale();
  uncovered_ = {};
}

void Tier::rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept {
  if (ids.empty()) return;
  feed_stream(true);  // while these ids still name the rules
  for_each_version([&](PlanVersion& version) { version.rules_left(table, ids); });
  const auto counted = retired_.stages.find(&table);
  if (counted == retired_.stages.end()) return;
  for (const RuleId id : ids) {
    if (id < counted->second.by_rule.size()) counted->second.by_rule[id] = {};
  }
}

void Tier::stage_left(const RuleTable& table) noexcept {
  feed_stream(true);
  for_each_version([&](PlanVersion& version) { version.stage_left(table); });
  retired_.stages.erase(&table);
}

}  // namespace weir::tier
