#include "weir/cls/engine/bound.h"

#include "weir/cls/engine/steps.h"

namespace weir::engine {
namespace {

std::vector<RuleId> rules_with_checks(const Index& index) {
  std::vector<RuleId> rules;
  for (const Member* member : index.remainder().in_vectors()) {
    if (member->answer.is_partial()) rules.push_back(member->answer.rule());
  }
  for (const Answer& answer : index.answers_in(Index::Choice::WithChecks)) {
    if (answer.is_partial()) rules.push_back(answer.rule());
  }
  return rules;
}

// Those that read most of the key come first, since each axis that one of them adds costs them all.
std::vector<RuleId> rules_in_vectors(const Index& index) {
  std::vector<const Member*> members = index.remainder().in_vectors();
  const auto width = [](const Member* member) {
    return std::popcount(member->product.pattern.columns) + member->product.lists.size();
  };
  const size_t widest = members.empty() ? 0 : width(std::ranges::max(members, {}, width));
  std::ranges::stable_partition(members, [&](const Member* member) { return width(member) == widest; });
  std::vector<RuleId> rules;
  for (const Member* member : members) rules.push_back(member->answer.rule());
  return rules;
}

std::vector<RuleId> rules_in_small_tables(const Index& index) {
  std::vector<RuleId> rules;
  for (const Answer& answer : index.answers_in(Index::Choice::SmallerHalf)) rules.push_back(answer.rule());
  return rules;
}

}  // namespace

void blame(LookupBound& bound, const std::vector<RuleId>& rules, std::string_view reason) {
  std::vector<bool> seen(rules.empty() ? 0 : std::ranges::max(rules) + 1);
  bound.costly.clear();
  bound.costly_count = 0;
  for (const RuleId rule : rules) {
    if (seen[rule]) continue;
    seen[rule] = true;
    if (++bound.costly_count <= LookupBound::kMostNamed) bound.costly.push_back(rule);
  }
  bound.reason = reason;
}

LookupBound describe_bound(const Index& index) {
  const StepBound parts = index.bound();
  LookupBound bound{.steps = parts.total(),
                    .tables = parts.in_tables / steps::kMostInTable,
                    .checks = parts.in_checks / steps::kCheck};
  for (const LiveVectors& some : index.remainder().vectors()) bound.vector_bits += some.size;
  if (bound.steps <= LookupBound::kHighSteps) return bound;

  if (parts.in_checks >= std::max(parts.in_tables, parts.in_remainder)) {
    blame(bound, rules_with_checks(index), "must each be checked against the packet");
  } else if (parts.in_remainder >= parts.in_tables) {
    blame(bound, rules_in_vectors(index), "overlap too much for any hash table");
  } else {
    blame(bound, rules_in_small_tables(index), "have rare shapes, which take many tables");
  }
  return bound;
}

}  // namespace weir::engine
