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

FieldBits fields_with_sets(ByteView match) {
  FieldBits fields = 0;
  Term term;
  for (TermReader reader(match); reader.next(term);) fields |= term.names_set() ? bit_of(term.field) : 0;
  return fields;
}

// A wider match, which does not depend on notes or on those fields. It may lie in `room`.
ByteView without_fields(ByteView match, FieldBits fields, Bytes& room) {
  match = frame_terms(match);
  if (fields == 0) return match;
  room.clear();
  Term term;
  for (TermReader reader(match); reader.next(term);) {
    if ((bit_of(term.field) & fields) == 0) append_term(room, term);
  }
  return room;
}

// Those that have come or gone; nothing if they are too many. A set that has gone took its rules with it.
std::optional<sets::Addresses> changed_addresses(const std::string& name, const sets::Catalog& before,
                                                 const sets::Catalog& now) {
  constexpr size_t kMostRanges = 65536;
  static const sets::AddressSet kEmpty;
  const auto next = now.find(name);
  const auto old = before.find(name);
  const sets::AddressSet& last = old != before.end() ? *old->second : kEmpty;
  if (next == now.end() || next->second.get() == &last) return sets::Addresses();
  const auto [fewer, more] = std::minmax({last.range_bound(), next->second->range_bound()});
  if (more > fewer + kMostRanges) return std::nullopt;
  const sets::AddressSet::Difference difference = last.difference_to(*next->second);
  if (difference.added.view().size() + difference.removed.view().size() > kMostRanges) return std::nullopt;
  return sets::unite(difference.added, difference.removed);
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

bool Tier::exempt(unsigned sides, ByteView match, RulePosition position, bool tightens) noexcept {
  if (!kernel_.exempt(sides, match)) return false;
  for (PlanVersion* version : {current_.get(), next_.get()}) {
    if (tightens && version != nullptr && (sides >> version->side() & 1) != 0)
      version->log_change(match, position);
  }
  return true;
}

bool Tier::cover_rule(unsigned sides, ByteView match, RulePosition position, bool tightens) noexcept {
  try {
    // In a worker's place, XDP sees a packet without the rewrites.
    Bytes room;
    match = without_fields(match, rewrites_, room);
    if (match.empty()) return false;
    if (!can_be_pending(match)) {
      Bytes more_room;
      return exempt(sides, without_fields(match, fields_with_sets(match), more_room), position, tightens);
    }
    const PendingChange changes[] = {{Bytes(match), position, tightens}};
    return add_pending(sides, changes, starts_with_source(match) ? kPendingForBans : kMostPending) ||
           exempt(sides, match, position, tightens) || add_pending(sides, changes, kMostPending);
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
      const Effect effect = effect_of(table.outcomes()[rule.id]->treatment, spec.monitor);
      rewrites_ |= effect.rewrites;
      const unsigned sides = sides_reaching(position);
      if (sides == 0 || (uncovered_.from && position >= *uncovered_.from)) continue;
      const bool loosens = spec.monitor || effect.held == (added ? XdpAction::Pass : XdpAction::Drop);
      if (!cover_rule(sides, rule.match, position, !loosens)) leave_uncovered(position);
    }
  }
}

bool Tier::cover_addresses(unsigned sides, const PlanSets::Use& use, RulePosition position,
                           sets::AddressView addresses) {
  std::vector<PendingChange> changes;
  addresses.for_each([&](const sets::AnyRange& range) {
    for (const Field field : {Field::SrcIp, Field::DstIp}) {
      if (!(field == Field::SrcIp ? use.on_source : use.on_destination)) continue;
      append_term(changes.emplace_back(PendingChange{.position = position}).match,
                  {field, Term::Form::Range, range.ipv6, range.first, range.last});
    }
  });
  const auto exempt_one = [&](const PendingChange& change) {
    return exempt(sides, change.match, position, true);
  };
  return add_pending(sides, changes, kPendingForBans) || std::ranges::all_of(changes, exempt_one) ||
         add_pending(sides, changes, kMostPending);
}

// Patches the version to the sets as they are, or else covers their changes. Returns from where it could do
// neither.
std::optional<RulePosition> Tier::follow_sets(PlanVersion& version, bool may_patch) noexcept {
  try {
    const RuleMapping& mapping = version.mapping();
    const sets::Catalog& now = policy_.sets();
    const sets::Catalog before = version.exchange_sets(now);
    if (mapping.is_full && before != now) note_change();

    std::optional<RulePosition> uncovered;
    const auto position_of = [&](const PlanSets::Use& use) { return mapping.slots[use.first / 2].position; };
    const auto give_up = [&](const PlanSets::Use& use) {
      uncovered = std::min(uncovered.value_or(position_of(use)), position_of(use));
    };
    PlanSets::Changes changes;
    for (const auto& [name, use] : mapping.sets.uses) {
      std::optional<sets::Addresses> changed = changed_addresses(name, before, now);
      if (!changed) give_up(use);
      if (changed && !changed->view().empty()) changes.emplace(name, std::move(*changed));
    }
    if (!uncovered && (changes.empty() || (may_patch && version.patch(changes)))) return std::nullopt;

    note_change();
    for (const auto& [name, addresses] : changes) {
      const PlanSets::Use& use = mapping.sets.uses.at(name);
      if (!cover_addresses(1U << version.side(), use, position_of(use), addresses)) give_up(use);
    }
    return uncovered;
  } catch (const std::exception&) {
    note_change();
    return RulePosition();
  }
}

// The plan follows once the commit is sure.
void Tier::sets_will_change(const sets::Catalog& before, const sets::Catalog& after) noexcept {
  sets_have_changed_ = sets_have_changed_ || before != after;
}

void Tier::mark_uncovered_stale(std::optional<RulePosition> by_sets) noexcept {
  if (current_ && by_sets) current_->mark_stale(*by_sets);
  for (PlanVersion* version : {current_.get(), next_.get()}) {
    if (version != nullptr && uncovered_.from) version->mark_stale(*uncovered_.from);
  }
  enforce();
}

// Until here the plan in force was the whole policy as it had been, so a kill leaves the old one or the new.
void Tier::committed() noexcept {
  std::optional<RulePosition> by_sets;
  if (std::exchange(sets_have_changed_, false) && current_ && !current_->is_void() && !uncovered_.layout)
    by_sets = follow_sets(*current_, !uncovered_.from);
  // After a kill, XDP would drop more than such a batch does. A stream of them is not slowed down for that.
  const bool is_lone_batch = std::exchange(was_settled_, false) && current_ && !current_->has_logged_all();
  if (!uncovered_.from && !by_sets && !is_lone_batch) return;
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
  if (!caught_up) mark_uncovered_stale(by_sets);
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
