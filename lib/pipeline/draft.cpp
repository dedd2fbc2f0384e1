#include "weir/pipeline/draft.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/cls/sets/address_set.h"

namespace weir {

Draft::Draft(PolicyState& state, const Layout* layout) : state_(state) {
  if (layout != nullptr) {
    adopt(*layout);
  } else {
    routing_ = state.snapshot->routing;
  }
  edits_index_.resize(tables().size());
  for (size_t stage = 0; new_layout_ && stage < new_tables_.size(); ++stage) {
    if (!new_tables_[stage]->classifier) touch(stage);
  }
  if (layout == nullptr) return;
  try {
    for (const auto& part : state_.parts) part->prepare(*layout);
  } catch (...) {
    clean_up_parts();  // the destructor will not run
    throw;
  }
}

void Draft::clean_up_parts() const noexcept {
  for (const auto& part : state_.parts) part->clean_up();
}

Draft::~Draft() {
  clean_up_parts();
  for (StageEdits& edits : edits_) undo(edits);
  for (const auto& [treatment, outcome] : outcomes_) {
    if (outcome != nullptr) state_.outcomes.release(outcome);
  }
  for (Outcome* outcome : own_outcomes_) {
    if (outcome != nullptr) state_.outcomes.release(outcome);
  }
}

void Draft::adopt(const Layout& layout) {
  if (layout.stages.size() > kMaxStages)
    throw InputError(fmt::format("there may be at most {} stages", kMaxStages));
  const Routing* const before = state_.snapshot ? state_.snapshot->routing.get() : nullptr;
  std::bitset<2 * kMaxStages> keys_in_use;
  for (const auto& table : state_.tables) keys_in_use.set(table->key());

  std::vector<StageKey> keys;
  StageKey unused_key = 0;
  for (const StageSpec& stage : layout.stages) {
    if (stage.type == nullptr) throw InputError("stage " + quote_for_message(stage.name) + " has no type");
    const std::optional<size_t> was = before != nullptr ? before->find_stage(stage.name) : std::nullopt;
    while (!was && keys_in_use[unused_key]) ++unused_key;
    keys.push_back(was ? state_.tables[*was]->key() : unused_key++);
    new_tables_.push_back(was && before->layout.stages[*was].type == stage.type
                              ? state_.tables[*was]
                              : std::make_shared<RuleTable>(stage.type->create(state_.options.ports),
                                                            keys.back(), state_.options.workers,
                                                            state_.outcomes));
  }
  routing_ = std::make_shared<Routing>(layout, keys, state_.action_context);
  new_layout_ = true;
}

size_t Draft::require_stage(std::string_view name) const {
  if (const auto stage = routing_->find_stage(name)) return *stage;
  std::vector<std::string_view> names;
  for (const StageSpec& stage : routing_->layout.stages) names.push_back(stage.name);
  throw InputError("there is no stage " + quote_for_message(name) + suggest(name, names));
}

void Draft::replace_sets(const sets::Catalog& next) {
  if (next.size() > sets::kMaxSets)
    throw InputError(fmt::format("there may be at most {} sets", sets::kMaxSets));
  new_sets_ = next;
  for (StageEdits& edits : edits_) edits.table->stage().offer_sets(*new_sets_);
  for (const auto& [name, before] : state_.sets) {
    const auto after = next.find(name);
    if (after != next.end() && after->second == before) continue;
    replaced_set_bytes_ +=
        after != next.end() ? before->bytes_not_in(*after->second) : before->memory_bytes();
    for (size_t stage = 0; stage < tables().size(); ++stage) {
      if (tables()[stage]->stage().reads_set(name)) touch(stage);
    }
  }
}

void Draft::touch(size_t stage) {
  if (edits_index_[stage] != 0) return;
  tables()[stage]->stage().offer_sets(new_sets_ ? *new_sets_ : state_.sets);
  edits_.push_back({tables()[stage].get(), tables()[stage]->next_sequence});
  edits_index_[stage] = static_cast<uint16_t>(edits_.size());
}

Outcome* Draft::outcome_for(const Treatment* treatment) {
  if (treatment == nullptr) throw InputError("the rule has no verdict");
  auto& recent =
      recent_outcomes_[reinterpret_cast<uintptr_t>(treatment) / sizeof(Treatment) % recent_outcomes_.size()];
  if (recent.first == treatment) return recent.second;
  Outcome*& outcome = outcomes_[treatment];
  if (outcome == nullptr) {
    // The pool may still hold an outcome that names what is gone.
    for (const ActionSpec& action : treatment->actions) {
      if (const auto missing = action.type->find_missing(action.argument, routing_->layout.settings))
        throw InputError(missing->message);
    }
    const bool jumps = treatment->verdict == Treatment::Kind::Goto;
    const StageKey jump = jumps ? tables()[require_stage(treatment->target)]->key() : 0;
    outcome = state_.outcomes.acquire(*treatment, state_.action_context, jump);
  }
  recent = {treatment, outcome};
  return outcome;
}

// A rule that stays as it was keeps the state of its meters.
Outcome* Draft::own_outcome(const Outcome& like, const RuleSpec& rule, const RuleRecord* old,
                            const RuleTable& table) {
  if (old != nullptr && old->match() == rule.match) {
    Outcome* const held = table.outcomes()[old->id];
    if (held->jump == like.jump && held->treatment == like.treatment) return held;
  }
  Outcome*& made = own_outcomes_.emplace_back();
  return made = state_.outcomes.acquire_own(like, state_.action_context);
}

std::vector<ChangeError> Draft::apply(std::span<const Change> changes) {
  // Finding a rule by name takes three cache misses in a row. Taking each for a whole group overlaps them.
  constexpr size_t kGroup = 32;
  struct Lead {
    std::optional<size_t> stage;
    uint32_t hash;
    RuleId id;
  };
  std::vector<ChangeError> errors;
  std::array<Lead, kGroup> leads;
  for (size_t first = 0; first < changes.size(); first += kGroup) {
    const auto group = changes.subspan(first, std::min(kGroup, changes.size() - first));
    for (size_t i = 0; i < group.size(); ++i) {
      const bool same_stage = i != 0 && group[i].stage == group[i - 1].stage;
      leads[i].stage = same_stage ? leads[i - 1].stage : routing_->find_stage(group[i].stage);
      leads[i].hash = NameIndex::hash(group[i].rule.name);
      if (leads[i].stage) tables()[*leads[i].stage]->prefetch_name(leads[i].hash);
    }
    for (Lead& lead : std::span(leads).first(group.size())) {
      if (lead.stage) lead.id = tables()[*lead.stage]->prefetch_id(lead.hash);
    }
    for (const Lead& lead : std::span(leads).first(group.size())) {
      if (lead.stage) tables()[*lead.stage]->prefetch_record(lead.id);
    }
    for (size_t i = 0; i < group.size(); ++i) {
      try {
        apply_one(group[i], leads[i].stage ? *leads[i].stage : require_stage(group[i].stage), leads[i].hash);
      } catch (const InputError& error) {
        errors.push_back({first + i, error.what()});
      }
    }
  }
  return errors;
}

void Draft::apply_one(const Change& change, size_t stage, uint32_t hash) {
  using Kind = Change::Kind;
  RuleRecord* const old = tables()[stage]->find(change.rule.name, hash);
  if (old == nullptr ? change.kind == Kind::Replace || change.kind == Kind::Delete
                     : change.kind == Kind::Add) {
    throw InputError(fmt::format("stage {} {} rule {}", quote_for_message(change.stage),
                                 old == nullptr ? "has no" : "already has a",
                                 quote_for_message(change.rule.name)));
  }
  const bool deletes = change.kind == Kind::Delete || change.kind == Kind::DeleteIfExists;
  if (deletes && old == nullptr) return;

  if (edits_index_[stage] == 0) touch(stage);
  StageEdits& edits = edits_[edits_index_[stage] - 1];
  if (edits.journal.size() == edits.journal.capacity()) edits.journal.reserve(edits.journal.size() * 4 + 16);
  if (deletes) {
    edits.table->relink(hash, old, nullptr);
    edits.journal.emplace_back(old, nullptr, hash, true);
  } else {
    put(change.rule, old, hash, edits);
  }
  if (old != nullptr) old->superseded = true;
}

void Draft::put(const RuleSpec& rule, RuleRecord* old, uint32_t hash, StageEdits& edits) {
  require_valid_name("rule", rule.name);
  if (rule.priority > kMaxPriority) throw InputError(fmt::format("a priority is at most {}", kMaxPriority));
  // The highest order of all stands for no match.
  if (rule.sequence >= (uint64_t{1} << kSequenceBits) - 1)
    throw InputError("the sequence number is too large");
  if (rule.match.size() > UINT32_MAX) throw InputError("the match is too large");
  // A reload or a roll-back may put a timed rule over a file's, and they alone come with a sequence.
  if (rule.expires != Deadline() && old != nullptr && old->origin == Origin::File &&
      old->expires == Deadline() && rule.sequence == 0) [[unlikely]] {
    throw InputError(
        fmt::format("the rule {} is from the rule file, and would be gone when the ttl ends; add "
                    "yours under another name, since run-time rules win by priority",
                    quote_for_message(rule.name)));
  }
  Outcome* outcome = outcome_for(rule.treatment);
  if (outcome->meters) outcome = own_outcome(*outcome, rule, old, *edits.table);

  const uint64_t sequence = rule.sequence != 0 ? rule.sequence
                            : old != nullptr   ? old->sequence()
                                               : edits.next_sequence;
  const auto release = [&](RuleRecord* unused) { edits.table->memory().release(unused); };
  std::unique_ptr<RuleRecord, decltype(release)> record(edits.table->memory().make(rule, sequence), release);
  bool stage_must_know = true;
  if (old != nullptr && old->match() == rule.match && edits.table->outcomes()[old->id] == outcome) {
    record->id = old->id;
    stage_must_know = old->unseen_by_stage || old->order != record->order;
    record->unseen_by_stage = stage_must_know;
  } else {
    edits.table->enrol(*record, outcome);
  }
  record->needs_connections =
      outcome->needs_connections || edits.table->stage().reads_connections(rule.match);
  record->goes_on = outcome->go_on != 0;
  record->unwraps = outcome->unwraps;
  record->jumps = outcome->treatment.verdict == Treatment::Kind::Goto;
  edits.next_sequence = std::max(edits.next_sequence, sequence + 1);
  edits.table->relink(hash, old, record.get());
  edits.journal.emplace_back(old, record.release(), hash, stage_must_know);
}

void Draft::undo(StageEdits& edits) noexcept {
  if (edits.preparing) edits.table->stage().abort();
  for (auto step = edits.journal.rbegin(); step != edits.journal.rend(); ++step) {
    edits.table->relink(step->hash, step->record, step->old);
    if (step->old != nullptr) step->old->superseded = false;
    if (step->record != nullptr && !step->keeps_id()) edits.table->dismiss(step->record->id);
    edits.table->memory().release(step->record);
  }
}

void Draft::require_named_things() const {
  // Such as "goes to stage 'x'"; empty if nothing is lost.
  const auto lost_use = [&](const Outcome& outcome) -> std::string {
    const Treatment& treatment = outcome.treatment;
    if (treatment.verdict == Treatment::Kind::Goto && !routing_->find_stage(treatment.target))
      return "goes to stage " + quote_for_message(treatment.target);
    for (const ActionSpec& action : treatment.actions) {
      if (const auto missing = action.type->find_missing(action.argument, routing_->layout.settings))
        return missing->use;
    }
    return {};
  };
  if (!new_layout_ || !state_.outcomes.any_of([&](const Outcome& each) { return !lost_use(each).empty(); }))
    return;

  for (size_t stage = 0; stage < new_tables_.size(); ++stage) {
    const RuleTable& table = *new_tables_[stage];
    for (RuleId id = 0; id < table.id_limit(); ++id) {
      const std::string use = table.record(id) != nullptr ? lost_use(*table.outcomes()[id]) : "";
      if (use.empty()) continue;
      throw InputError(fmt::format("rule {} of stage {} {}, which would be gone; delete the rule first",
                                   quote_for_message(table.record(id)->name()),
                                   quote_for_message(routing_->layout.stages[stage].name), use));
    }
  }
}

// The part holds the new classifier for now, and will swap it for the old.
Retirement::Part Draft::prepare(StageEdits& edits) {
  Retirement::Part part{edits.table};
  std::vector<StageRule> removed;
  std::vector<StageRule> added;
  removed.reserve(edits.journal.size());
  added.reserve(edits.journal.size());
  for (const Step& step : edits.journal) {
    if (!step.stage_must_know) continue;
    if (step.gives_up_id()) part.ids.push_back(step.old->id);
    if (step.old != nullptr && !step.old->unseen_by_stage) removed.emplace_back() = step.old->for_stage();
    if (step.record != nullptr && !step.record->superseded) added.emplace_back() = step.record->for_stage();
  }
  edits.preparing = true;
  const StageUpdate update{state_.version + 1, removed, added, *edits.table};
  part.classifier = edits.table->stage().prepare(update);
  if (state_.offload != nullptr) state_.offload->rules_will_change(*edits.table, update);
  return part;
}

std::vector<CacheChain> Draft::plan_chains(std::span<const Retirement::Part> prepared) const {
  const CacheMode mode = routing_->layout.flow_cache;
  if (mode == CacheMode::Off) return {};
  std::vector<const Classifier*> classifiers;
  for (size_t stage = 0; stage < tables().size(); ++stage) {
    const size_t edits = edits_index_[stage];
    const auto& classifier = edits != 0 ? prepared[edits - 1].classifier : tables()[stage]->classifier;
    classifiers.push_back(tables()[stage]->goes_on() ? nullptr : classifier.get());
  }
  return find_cache_chains(classifiers, state_.version + 1, mode == CacheMode::Auto);
}

void Draft::publish() {
  Offload* const offload = state_.offload;
  if (offload != nullptr && new_layout_) offload->layout_will_change();
  if (offload != nullptr && new_sets_) offload->sets_will_change(state_.sets, *new_sets_);
  std::list<Retirement> pending(1);
  Retirement& retirement = pending.front();
  for (StageEdits& edits : edits_) retirement.parts.push_back(prepare(edits));
  auto snapshot = std::make_unique<Snapshot>(Snapshot{.routing = routing_});
  snapshot->steps.reserve(tables().size());
  for (const auto& part : state_.parts) part->plan(tables(), *snapshot);
  snapshot->chains = plan_chains(retirement.parts);

  // Nothing below can fail.
  for (const auto& part : state_.parts) part->commit();
  if (new_sets_) state_.sets.swap(*new_sets_);
  retirement.bytes += replaced_set_bytes_;
  for (const StageEdits& edits : edits_) {
    for (const Step& step : edits.journal) {
      if (!step.gives_up_id()) continue;
      edits.table->keep(*step.old);
      retirement.bytes += sizeof(RuleRecord) + step.old->name_size + step.old->match_size;
    }
  }
  for (Retirement::Part& part : retirement.parts) {
    std::swap(part.classifier, part.table->classifier);
    if (offload != nullptr) offload->rules_left(*part.table, part.ids);
    retirement.bytes += part.ids.size() * sizeof(TrafficCounter) * (state_.options.workers + 1);
  }
  for (const auto& table : tables()) {
    const bool monitor = routing_->layout.stages[snapshot->steps.size()].monitor;
    const Routing::Scope& scope = routing_->scopes[snapshot->steps.size()];
    snapshot->steps.push_back({table->classifier.get(), &table->outcomes(), table->counters(), monitor,
                               table->size() > RuleCounters::kFirstSegment, table.get(),
                               table->only_outcome(), table->goes_on(),
                               scope.all_queues && scope.ports.all() ? nullptr : &scope});
    snapshot->words_read |= table->classifier->words_read();
  }
  for (const CacheChain& chain : snapshot->chains) {
    for (size_t place = 0; place < chain.classifiers.size(); ++place)
      snapshot->steps[chain.first_stage + place].chain = &chain;
    for (const CacheChain::Word& word : chain.words) snapshot->words_read |= 1U << word.word;
  }
  if (offload != nullptr) offload->leave_resets(snapshot->reads_resets);
  state_.published.store(snapshot.get());

  retirement.token = state_.grace.start();
  retirement.version = ++state_.version;
  retirement.snapshot = std::exchange(state_.snapshot, std::move(snapshot));
  retirement.bytes += sizeof(Retirement) + tables().size() * sizeof(Snapshot::Step);
  if (new_layout_) {
    retirement.tables = std::exchange(state_.tables, std::move(new_tables_));
    constexpr size_t kTypicalRuleBytes = 256;
    for (const auto& table : retirement.tables) {
      if (std::find(state_.tables.begin(), state_.tables.end(), table) != state_.tables.end()) continue;
      retirement.bytes += table->size() * kTypicalRuleBytes;
      if (offload != nullptr) offload->stage_left(*table);
    }
  }
  state_.retired_bytes += retirement.bytes;
  state_.retirements.splice(state_.retirements.end(), pending);

  for (StageEdits& edits : edits_) {
    edits.table->stage().commit();
    edits.table->next_sequence = edits.next_sequence;
    for (const Step& step : edits.journal) {
      if (step.record != nullptr) step.record->unseen_by_stage = false;
      if (step.keeps_id()) edits.table->memory().release(step.old);
    }
  }
  edits_.clear();
  if (offload != nullptr) offload->committed();
}

}  // namespace weir
