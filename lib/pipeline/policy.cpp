#include "weir/pipeline/policy.h"

#include <thread>

#include "weir/pipeline/draft.h"
#include "weir/pipeline/module.h"

namespace weir {
namespace {

using namespace std::chrono_literals;

// Stages that rebuild their classifier for each commit do not say how large it is, so versions are capped
// too.
constexpr size_t kMostRetiredVersions = 1024;

void reclaim(PolicyState& state) noexcept {
  while (!state.retirements.empty() && state.grace.has_passed(state.retirements.front().token)) {
    Retirement& retirement = state.retirements.front();
    if (retirement.snapshot && !retirement.snapshot->hooks.empty()) {
      for (const auto& part : state.parts) part->retire(*retirement.snapshot);
    }
    for (Retirement::Part& part : retirement.parts) {
      part.classifier.reset();
      for_each_ahead(
          part.ids, [&](RuleId id) { part.table->prefetch_dismissal(id); },
          [&](RuleId id) { part.table->dismiss(id); });
      part.table->stage().reclaim(retirement.version, state.version);
    }
    state.retired_bytes -= retirement.bytes;
    state.retirements.pop_front();
  }
}

RuleInfo describe_rule(const PolicyState& state, const RuleTable& table, const RuleRecord& record) {
  Traffic traffic = table.traffic(record.id);
  if (state.offload != nullptr) traffic += state.offload->rule_traffic(table, record.id);
  return {{.name = record.name(),
           .match = record.match(),
           .treatment = &table.outcomes()[record.id]->treatment,
           .priority = record.priority(),
           .line = record.line,
           .sequence = record.sequence(),
           .expires = record.expires,
           .origin = record.origin},
          traffic,
          table.policed(record.id),
          record.id};
}

// Closes the gaps that deleted run-time rules left in the sequence numbers. The order stays as it is.
void renumber(PolicyState& state, size_t stage) {
  RuleTable& table = *state.tables[stage];
  std::vector<Change> changes;
  uint64_t sequence = kFirstRuntimeSequence;
  for (const RuleRecord* record : table.in_order()) {
    if (record->sequence() < kFirstRuntimeSequence) continue;
    changes.push_back({Change::Kind::Replace, state.snapshot->routing->layout.stages[stage].name,
                       describe_rule(state, table, *record).spec});
    changes.back().rule.sequence = sequence++;
  }
  Draft draft(state, nullptr);
  if (!draft.apply(changes).empty()) throw Error("the run-time rules could not be renumbered");
  draft.publish();
  table.next_sequence = sequence;
}

}  // namespace

Policy::Policy(PolicyOptions options) : state_(std::make_unique<PolicyState>(std::move(options))) {
  if (ports().size() > kMaxPorts) throw InputError("there may be at most 256 ports");
  for (const Module& module : modules()) {
    if (module.make_policy_part != nullptr) state_->parts.push_back(module.make_policy_part(*this));
  }
  state_->action_context.parts = state_->parts;
  const Layout empty;
  Draft(*state_, &empty).publish();
}

Policy::~Policy() {
  // Oldest first, since a retirement may refer to a table that a later one owns.
  while (!state_->retirements.empty()) state_->retirements.pop_front();
}

std::vector<ChangeError> Policy::commit(const Transaction& transaction) {
  while (congested()) std::this_thread::sleep_for(50us);
  Draft draft(*state_, transaction.layout);
  if (transaction.sets != nullptr) draft.replace_sets(*transaction.sets);
  std::vector<ChangeError> errors = draft.apply(transaction.changes);
  if (!errors.empty()) return errors;
  draft.require_named_things();
  if (!transaction.dry_run) draft.publish();
  return errors;
}

bool Policy::congested() {
  reclaim(*state_);
  if (state_->retirements.empty()) return false;
  return state_->retirements.size() >= kMostRetiredVersions ||
         retired_bytes() > state_->options.max_retired_bytes;
}

std::chrono::milliseconds Policy::maintain() {
  std::chrono::milliseconds pause = maintain_stages();
  for (const auto& part : parts()) pause = std::min(pause, part->maintain());
  return state_->offload != nullptr ? std::min(pause, state_->offload->maintain()) : pause;
}

std::chrono::milliseconds Policy::maintain_stages() {
  if (congested()) return 1ms;
  std::chrono::milliseconds pause = state_->retirements.empty() ? 100ms : 1ms;

  for (size_t stage = 0; stage < state_->tables.size(); ++stage) {
    RuleTable& table = *state_->tables[stage];
    try {
      // Half way, so that no batch between two calls can reach the end.
      if (table.next_sequence - kFirstRuntimeSequence >
          state_->options.runtime_sequences / 2 + table.size()) {
        renumber(*state_, stage);
      }
      const Stage::Upkeep upkeep = table.stage().maintain(table);
      if (upkeep == Stage::Upkeep::Waiting) pause = std::min(pause, 2ms);
      if (upkeep == Stage::Upkeep::Working) return 0ms;
      if (upkeep != Stage::Upkeep::Publishable) continue;
      Draft draft(*state_, nullptr);
      draft.touch(stage);
      draft.publish();
      return 0ms;
    } catch (const std::exception&) {
      // Out of memory or threads. The rules are as they were, only slower than they could be until the next
      // try.
      continue;
    }
  }
  return pause;
}

Version Policy::version() const { return state_->version; }
const std::vector<std::string>& Policy::ports() const { return state_->options.ports; }
const Layout& Policy::layout() const { return state_->snapshot->routing->layout; }

const sets::Catalog& Policy::sets() const { return state_->sets; }

PolicyParts Policy::parts() const { return state_->parts; }
unsigned Policy::workers() const { return state_->options.workers; }
const OutcomePool& Policy::outcomes() const { return state_->outcomes; }
void Policy::republish() { Draft(*state_, nullptr).publish(); }
uint64_t Policy::start_grace_period() noexcept { return state_->grace.start(); }
bool Policy::has_passed(uint64_t grace_period) noexcept { return state_->grace.has_passed(grace_period); }

size_t Policy::retired_bytes() const {
  size_t bytes = state_->retired_bytes;
  for (const auto& table : state_->tables) bytes += table->stage().retired_bytes();
  return bytes;
}

std::optional<size_t> Policy::find_stage(std::string_view name) const {
  return state_->snapshot->routing->find_stage(name);
}

size_t Policy::rule_count(size_t stage) const { return state_->tables.at(stage)->size(); }

std::optional<RuleInfo> Policy::find_rule(size_t stage, std::string_view name) const {
  const RuleRecord* const record = state_->tables.at(stage)->find(name, NameIndex::hash(name));
  return record != nullptr ? rule_by_id(stage, record->id) : std::nullopt;
}

std::optional<RuleInfo> Policy::rule_by_id(size_t stage, RuleId id) const {
  const RuleTable& table = *state_->tables.at(stage);
  const RuleRecord* const record = table.record(id);
  return record != nullptr ? std::optional(describe_rule(*state_, table, *record)) : std::nullopt;
}

std::optional<std::vector<RuleMap*>> Policy::rule_maps(size_t stage, std::string_view name) {
  RuleTable& table = *state_->tables.at(stage);
  const RuleRecord* const record = table.find(name, NameIndex::hash(name));
  return record != nullptr ? std::optional(table.stage().maps(record->id)) : std::nullopt;
}

void Policy::for_each_rule(size_t stage, const std::function<void(const RuleInfo&)>& visit) const {
  const RuleTable& table = *state_->tables.at(stage);
  for (const RuleRecord* record : table.in_order()) visit(describe_rule(*state_, table, *record));
}

Traffic Policy::stage_traffic(size_t stage) const {
  Traffic sum = table(stage).entered();
  if (state_->offload != nullptr) sum += state_->offload->stage_traffic(table(stage));
  return sum;
}

PolicyTotals Policy::totals() const {
  PolicyTotals sum;
  for (const WorkerTotals& worker : state_->totals) {
    for (unsigned i = 0; i < kVerdictCount; ++i) sum.verdicts[i] += worker.verdicts[i].get();
    for (unsigned i = 0; i < kMalformedCauses; ++i) sum.malformed[i] += worker.malformed[i].get();
    for (unsigned i = 0; i < kDropCauses; ++i) sum.drops[i] += worker.drops[i].get();
    for (unsigned i = 0; i < kHopEvents; ++i) sum.hop_events[i] += worker.hop_events[i].get();
    sum.cache_hits += worker.cache.hits.get();
    sum.cache_misses += worker.cache.misses.get();
    sum.copies += worker.copies.get();
    sum.unmatched += worker.unmatched.get();
  }
  if (state_->offload != nullptr) state_->offload->add_totals(sum);
  for (const Traffic& traffic : sum.verdicts) sum.received += traffic;
  return sum;
}

void Policy::offload_to(Offload* offload) {
  state_->offload = offload;
  if (offload != nullptr) offload->leave_resets(state_->snapshot->reads_resets);
}

Offload* Policy::offload() const { return state_->offload; }
const RuleTable& Policy::table(size_t stage) const { return *state_->tables.at(stage); }

}  // namespace weir
