#include "weir/modules/detect/mitigation.h"

#include "weir/config/rule_text.h"
#include "weir/config/yaml.h"

namespace weir::detect {
namespace {

// Between the usual priorities of run-time rules and of a file's.
constexpr uint32_t kDropPriority = 500;
// Its verdict `next` would let packets slip past any rule behind it.
constexpr uint32_t kChallengePriority = kMaxPriority;

const Treatment& treatment_of(const AttackRule& rule) {
  static const Treatment drop{.verdict = Treatment::Kind::Drop};
  if (!rule.challenges) return drop;
  // Real hosts answer the challenge, so each has a limit too.
  static const Treatment challenge{
      .verdict = Treatment::Kind::Next,
      .actions = parse_actions(
          YamlDocument(
              "[{challenge_syn: {above: 0}}, {police: {pps: 200, burst: 400, per: prefix, ipv4_prefix: 32}}]")
              .root())};
  return challenge;
}

}  // namespace

std::optional<Origin> Mitigation::origin_of(const Place& place) const {
  const std::optional<size_t> stage = policy_.find_stage(place.first);
  const std::optional<RuleInfo> rule = stage ? policy_.find_rule(*stage, place.second) : std::nullopt;
  return rule ? std::optional(rule->spec.origin) : std::nullopt;
}

void Mitigation::enforce(std::span<const Wanted> wanted) {
  std::set<Place> next;
  std::vector<Change> changes;
  for (const auto& [stage, rule] : wanted) {
    const auto [place, is_new] = next.emplace(stage, rule->name);
    if (!is_new || origin_of(*place)) continue;
    changes.push_back({Change::Kind::Add,
                       stage,
                       {.name = rule->name,
                        .match = rule->match,
                        .treatment = &treatment_of(*rule),
                        .priority = rule->challenges ? kChallengePriority : kDropPriority,
                        .origin = Origin::Module}});
  }
  for (const Place& place : placed_) {
    if (!next.contains(place) && origin_of(place) == Origin::Module)
      changes.push_back({Change::Kind::Delete, place.first, {.name = place.second}});
  }
  if (!changes.empty()) {
    const std::vector<ChangeError> errors = policy_.commit({.changes = changes});
    if (!errors.empty()) throw Error(errors.front().message);
  }
  placed_ = std::move(next);
}

}  // namespace weir::detect
