#include "weir/control/reload_plan.h"

#include <algorithm>
#include <unordered_map>

#include "weir/control/numbering.h"
#include "weir/packet/match.h"

namespace weir::control {
namespace {

std::string_view copy_into(std::pmr::memory_resource& storage, std::string_view bytes) {
  if (bytes.empty()) return {};
  auto* const copy = static_cast<char*>(storage.allocate(bytes.size(), 1));
  return {copy, bytes.copy(copy, bytes.size())};
}

const StageSpec* stage_named(const Layout& layout, std::string_view name) {
  const auto found = std::find_if(layout.stages.begin(), layout.stages.end(),
                                  [&](const StageSpec& stage) { return stage.name == name; });
  return found == layout.stages.end() ? nullptr : &*found;
}

// A run-time rule that replaced a file's rule has that rule's place.
bool has_file_place(const RuleSpec& rule) { return rule.sequence < kFirstRuntimeSequence; }

// One `until` never gives quite the same deadline twice.
bool end_together(const RuleSpec& left, const RuleSpec& right) {
  return std::chrono::abs(left.expires - right.expires) < std::chrono::milliseconds(500);
}

}  // namespace

ReloadPlan::ReloadPlan(const Policy& policy, const Config& target) : policy_(policy), target_(target) {
  for (const auto& [name, set] : policy.sets()) {
    if (!target.sets.contains(name)) lost_sets_.insert(name);
  }
  const std::vector<StageSpec>& live_stages = policy.layout().stages;
  for (size_t live = 0; live < live_stages.size(); ++live) {
    const StageSpec& stage = live_stages[live];
    const StageSpec* next = stage_named(target.layout, stage.name);
    if (next != nullptr && next->type == stage.type) continue;
    // The new layout takes these rules away by itself.
    policy.for_each_rule(live, [&](const RuleInfo& rule) {
      if (rule.spec.origin == Origin::Module) return;
      const bool from_file = rule.spec.origin == Origin::File;
      differences_.push_back(
          {from_file ? Difference::Kind::Removed : Difference::Kind::Orphaned, &stage, rule.spec});
    });
  }
  for (size_t index = 0; index < target.layout.stages.size(); ++index) {
    const StageSpec& stage = target.layout.stages[index];
    std::optional<size_t> live = policy.find_stage(stage.name);
    if (live && live_stages[*live].type != stage.type) live.reset();
    plan_stage(stage, target.rules[index], live);
  }
}

void ReloadPlan::plan_stage(const StageSpec& stage, std::span<const RuleSpec> wanted,
                            std::optional<size_t> live) {
  std::vector<RuleSpec> in_force(wanted.size());  // without a treatment where the name is new
  std::vector<uint64_t> current(wanted.size());
  std::vector<uint64_t> taken;
  if (live) {
    std::unordered_map<std::string_view, size_t> places(wanted.size());
    for (size_t place = 0; place < wanted.size(); ++place) places.emplace(wanted[place].name, place);
    policy_.for_each_rule(*live, [&](const RuleInfo& rule) {
      if (has_file_place(rule.spec)) taken.push_back(rule.spec.sequence);
      const auto found = places.find(rule.spec.name);
      if (found == places.end()) return plan_unwanted_rule(stage, rule.spec);
      in_force[found->second] = rule.spec;
      if (has_file_place(rule.spec) && has_file_place(wanted[found->second])) {
        current[found->second] = rule.spec.sequence;
      }
    });
    std::sort(taken.begin(), taken.end());
  }
  const Numbering numbering = number_rules(current, taken);
  for (size_t place = 0; place < wanted.size(); ++place) {
    RuleSpec rule = wanted[place];
    if (has_file_place(rule)) rule.sequence = numbering.sequences[place];
    plan_rule(stage, rule, in_force[place].treatment != nullptr ? &in_force[place] : nullptr,
              numbering.moved[place]);
  }
}

void ReloadPlan::plan_rule(const StageSpec& stage, const RuleSpec& wanted, const RuleSpec* live, bool moved) {
  if (live == nullptr) {
    differences_.push_back({Difference::Kind::Added, &stage, wanted});
    changes_.push_back({Change::Kind::Add, stage.name, wanted});
    return;
  }
  if (live->origin == Origin::Runtime && wanted.origin == Origin::Runtime)
    return plan_unwanted_rule(stage, *live);

  const bool same = live->match == wanted.match && *live->treatment == *wanted.treatment &&
                    live->priority == wanted.priority && live->origin == wanted.origin &&
                    end_together(*live, wanted);
  if (live->origin == Origin::Runtime) {
    differences_.push_back({Difference::Kind::Adopted, &stage, wanted});
  } else if (!same || moved) {
    differences_.push_back({same ? Difference::Kind::Moved : Difference::Kind::Changed, &stage, wanted});
  } else {
    ++unchanged_;
  }
  if (!same || live->sequence != wanted.sequence || live->line != wanted.line) {
    changes_.push_back({Change::Kind::Replace, stage.name, wanted});
  }
}

bool ReloadPlan::names_what_goes(const StageSpec& stage, const RuleSpec& live) const {
  const Treatment& treatment = *live.treatment;
  if (treatment.verdict == Treatment::Kind::Goto && stage_named(target_.layout, treatment.target) == nullptr)
    return true;
  for (const ActionSpec& action : treatment.actions) {
    if (action.type->find_missing(action.argument, target_.layout.settings)) return true;
  }
  if (lost_sets_.empty() || stage.type->name() != "flower") return false;
  TermReader terms(live.match);
  for (Term term; terms.next(term);) {
    if (term.names_set() && lost_sets_.contains(term.name)) return true;
  }
  return false;
}

void ReloadPlan::plan_unwanted_rule(const StageSpec& stage, const RuleSpec& live) {
  const bool from_file = live.origin == Origin::File;
  if (!from_file && !names_what_goes(stage, live)) return;
  differences_.push_back({from_file ? Difference::Kind::Removed : Difference::Kind::Orphaned, &stage, live});
  changes_.push_back({Change::Kind::Delete, stage.name, {.name = copy_into(deleted_names_, live.name)}});
}

size_t ReloadPlan::count(Difference::Kind kind) const {
  return std::count_if(differences_.begin(), differences_.end(),
                       [&](const Difference& difference) { return difference.kind == kind; });
}

Config take_snapshot(const Policy& policy, const Config& settings, const ReloadPlan& plan) {
  std::set<std::pair<std::string_view, std::string_view>> displaced;
  for (const Difference& difference : plan.differences()) {
    if (difference.kind == Difference::Kind::Adopted || difference.kind == Difference::Kind::Orphaned) {
      displaced.emplace(difference.stage->name, difference.rule.name);
    }
  }
  Config snapshot{.file = settings.file,
                  .ports = settings.ports,
                  .host = settings.host,
                  .control = settings.control,
                  .layout = policy.layout(),
                  .storage = std::make_unique<RuleStorage>()};
  snapshot.sets = policy.sets();
  RuleStorage& storage = *snapshot.storage;
  std::unordered_map<const Treatment*, const Treatment*> copies;
  for (const StageSpec& stage : snapshot.layout.stages) {
    std::vector<RuleSpec>& rules = snapshot.rules.emplace_back();
    policy.for_each_rule(snapshot.rules.size() - 1, [&](const RuleInfo& live) {
      if (live.spec.origin != Origin::File && !displaced.contains({stage.name, live.spec.name})) return;
      RuleSpec& rule = rules.emplace_back(live.spec);
      rule.name = copy_into(storage.bytes, rule.name);
      rule.match = copy_into(storage.bytes, rule.match);
      const Treatment*& copy = copies[rule.treatment];
      if (copy == nullptr) copy = &storage.treatments.emplace_back(*rule.treatment);
      rule.treatment = copy;
    });
    std::sort(rules.begin(), rules.end(),
              [](const RuleSpec& left, const RuleSpec& right) { return left.sequence < right.sequence; });
  }
  return snapshot;
}

}  // namespace weir::control
