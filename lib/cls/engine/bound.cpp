#include "weir/cls/engine/bound.h"

#include <unordered_set>

#include "weir/cls/engine/steps.h"

namespace weir::engine {
namespace {

std::vector<RuleId> rules_with_checks(const Index& index) {
  std::vector<RuleId> rules;
  for (const Member* member : index.remainder().in_vectors()) {
    if (member->answer.is_partial()) rules.push_back(member->answer.rule());
  }
  for (const std::vector<Answer>& answers : index.answers_by_table()) {
    for (const Answer& answer : answers) {
      if (answer.is_partial()) rules.push_back(answer.rule());
    }
  }
  return rules;
}

// Those that read most of the key come first, since each axis that one of them adds costs them all.
std::vector<RuleId> rules_in_vectors(const Index& index) {
  std::vector<const Member*> members = index.remainder().in_vectors();
  std::ranges::stable_sort(members, std::greater(), [](const Member* member) {
    return std::popcount(member->product.pattern.columns) + member->product.lists.size();
  });
  std::vector<RuleId> rules;
  for (const Member* member : members) rules.push_back(member->answer.rule());
  return rules;
}

// The smaller half of the tables, from the smallest up.
std::vector<RuleId> rules_in_small_tables(const Index& index) {
  std::vector<std::vector<Answer>> tables = index.answers_by_table();
  std::ranges::sort(tables, {}, &std::vector<Answer>::size);
  tables.resize(tables.size() / 2);
  std::vector<RuleId> rules;
  for (const std::vector<Answer>& answers : tables) {
    for (const Answer& answer : answers) rules.push_back(answer.rule());
  }
  return rules;
}

}  // namespace

void blame(LookupBound& bound, const std::vector<RuleId>& rules, std::string_view reason) {
  std::unordered_set<RuleId> seen;
  bound.costly.clear();
  for (const RuleId rule : rules) {
    if (seen.insert(rule).second && seen.size() <= LookupBound::kMostNamed) bound.costly.push_back(rule);
  }
  bound.costly_count = seen.size();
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
