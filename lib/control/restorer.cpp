#include "weir/control/restorer.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "weir/base/text.h"
#include "weir/config/yaml.h"
#include "weir/control/batch_decoder.h"
#include "weir/control/event_log.h"

namespace weir::control {
namespace {

bool has_run_out(state::TimeLeft left) { return left.count() < 0; }

// Turns saved rules into the policy's, and owns what those point at.
class SavedRuleReader {
 public:
  explicit SavedRuleReader(const Policy& policy) : policy_(policy) {}

  RuleSpec read(const state::SavedRule& saved, const StageType& type) {
    RuleSpec rule;
    if (saved.is_text) {
      const YamlDocument document(saved.body);
      rule = reader_.read(document.root(), type, {policy_.ports(), saved.extra}, saved.priority);
      rule.match = matches_.emplace_back(rule.match);
    } else {
      if (type.name() != "flower") throw InputError(fmt::format("the stage is now of type {}", type.name()));
      auto known = treatments_.find(saved.extra);
      if (known == treatments_.end()) {
        wire::Reader fields(saved.extra);
        const auto verdict = fields.number<uint8_t>();
        const std::string_view target = fields.short_text();
        known = treatments_.emplace(saved.extra, make_sent_treatment(verdict, target, fields.rest())).first;
      }
      rule.match = saved.body;
      rule.treatment = &known->second;
    }
    rule.name = saved.name;
    rule.priority = saved.priority;
    rule.line = 0;
    rule.origin = Origin::Runtime;
    return rule;
  }

 private:
  const Policy& policy_;
  RuleReader reader_;
  std::deque<Bytes> matches_;
  std::map<ByteView, Treatment> treatments_;
};

}  // namespace

void Restorer::restore(const state::SavedChanges& in_force, const state::SavedChanges& aside,
                       bool over_file) {
  for (const auto& part : parts_) part->restore(in_force, aside, *this);
  for (const auto& [name, stage] : in_force.stages) restore_stage(name, stage, over_file);
  for (const auto& [name, stage] : aside.stages) restore_stage(name, stage, false);
}

void Restorer::note_aside(std::string reason, size_t count) {
  constexpr size_t kMostReasons = 1000;
  aside_.count += count;
  if (aside_.reasons.size() < kMostReasons) aside_.reasons.push_back(on_one_line(std::move(reason)));
}

void Restorer::keep_aside(Bytes entry, size_t changes, std::string reason) {
  aside_.entries.push_back(std::move(entry));
  note_aside(std::move(reason), changes);
}

void Restorer::count(size_t changes, std::string_view noun, std::string_view fate) {
  for (Count& known : counts_) {
    if (known.noun != noun || known.fate != fate) continue;
    known.changes += changes;
    return;
  }
  counts_.push_back({changes, noun, fate});
}

void Restorer::delete_file_rules(size_t stage, const state::SavedStage& saved, bool over_file) {
  std::vector<Change> changes;
  for (const std::string_view name : saved.deleted) {
    if (policy_.find_rule(stage, name))
      changes.push_back({Change::Kind::Delete, policy_.layout().stages[stage].name, {.name = name}});
  }
  const bool made = over_file && !changes.empty() && policy_.commit({.changes = changes}).empty();
  (made ? deletions_ : overruled_) += changes.size();
}

void Restorer::restore_stage(std::string_view name, const state::SavedStage& saved, bool over_file) {
  const std::optional<size_t> stage = policy_.find_stage(name);
  if (stage) delete_file_rules(*stage, saved, over_file);

  SavedRuleReader reader(policy_);
  std::deque<Candidate> candidates;
  std::vector<Change> changes;
  std::vector<Candidate*> owners;
  for (const state::SavedRule& rule : saved.rules) {
    const std::optional<RuleInfo> taken = stage ? policy_.find_rule(*stage, rule.name) : std::nullopt;
    if (has_run_out(rule.time_left) || (taken && !over_file)) {
      ++(has_run_out(rule.time_left) ? expired_ : overruled_);
      continue;
    }
    Candidate& candidate = candidates.emplace_back(Candidate{&rule});
    try {
      if (!stage) throw InputError("the rule file has no such stage");
      RuleSpec spec = reader.read(rule, *policy_.layout().stages[*stage].type);
      if (rule.time_left.count() != 0) spec.expires = now_ + rule.time_left;
      if (taken) spec.sequence = taken->spec.sequence;
      changes.push_back({Change::Kind::Put, name, spec});
      owners.push_back(&candidate);
    } catch (const InputError& error) {
      candidate.refusal = error.what();
    }
  }
  expiry_.watch(changes);
  commit_some(std::move(changes), std::move(owners));

  state::EntryWriter entry(wall_now_);
  entry.aside();
  entry.stage(name);
  const size_t before = aside_.count;
  for (const Candidate& candidate : candidates) {
    if (candidate.refusal.empty()) continue;
    state::SavedRule rule = *candidate.saved;
    rule.place = 0;  // they are written in order
    entry.rule(rule);
    note_aside(fmt::format("the rule {} of the stage {}: {}", quote_for_message(rule.name),
                           quote_for_message(name), candidate.refusal),
               1);
  }
  if (aside_.count != before) aside_.entries.push_back(entry.take());
}

void Restorer::commit_some(std::vector<Change> changes, std::vector<Candidate*> owners) {
  while (!changes.empty()) {
    std::vector<ChangeError> errors;
    try {
      errors = policy_.commit({.changes = changes});
    } catch (const Error& error) {
      // The stage refuses them as a whole, so halving must find the culprits.
      if (changes.size() == 1) {
        owners.front()->refusal = error.what();
        return;
      }
      const ptrdiff_t half = std::ssize(changes) / 2;
      commit_some({changes.begin(), changes.begin() + half}, {owners.begin(), owners.begin() + half});
      return commit_some({changes.begin() + half, changes.end()}, {owners.begin() + half, owners.end()});
    }
    if (errors.empty()) break;
    for (ChangeError& error : errors) owners[error.index]->refusal = std::move(error.message);
    size_t kept = 0;
    for (size_t i = 0; i < changes.size(); ++i) {
      if (!owners[i]->refusal.empty()) continue;
      changes[kept] = changes[i];
      owners[kept++] = owners[i];
    }
    changes.resize(kept);
    owners.resize(kept);
  }
  rules_ += changes.size();
}

std::string Restorer::summary() const {
  std::string text;
  const auto add = [&](size_t count, std::string_view noun, std::string_view what) {
    if (count != 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count_of(count, noun), what);
  };
  add(rules_, "rule", "restored");
  add(deletions_, "rule", "of the file deleted again");
  for (const Count& each : counts_) add(each.changes, each.noun, each.fate);
  add(expired_, "change", "expired meanwhile");
  add(overruled_, "change", "overruled by the rule file");
  return text;
}

}  // namespace weir::control
