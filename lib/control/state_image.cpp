#include "weir/control/state_image.h"

#include <algorithm>
#include <utility>

#include "weir/base/duration.h"
#include "weir/pipeline/rule_table.h"
#include "weir/config/rule_text.h"

namespace weir::control {
namespace {

// A few hundred microseconds of work, and several times what a usual batch can add meanwhile.
constexpr size_t kImageSlice = 4096;
constexpr size_t kImageSliceBytes = size_t{256} << 10;

// Policy::rule_by_id would also sum the rule's counters.
RuleSpec spec_to_save(const RuleTable& table, const RuleRecord& record) {
  return {record.name(),
          record.match(),
          &table.outcomes()[record.id]->treatment,
          record.priority(),
          0,
          record.sequence(),
          record.expires,
          record.origin};
}

}  // namespace

state::TimeLeft LiveEntry::until(Deadline deadline) const {
  if (deadline == Deadline()) return {};
  return std::clamp(std::chrono::ceil<state::TimeLeft>(deadline - now_), state::TimeLeft(1),
                    kLongestDuration);
}

void LiveEntry::live_rule(const RuleSpec& live, const StageType& type) {
  state::SavedRule saved{
      .name = live.name, .priority = live.priority, .place = live.sequence, .time_left = until(live.expires)};
  // Only flower's encoding is promised to last.
  if (type.name() != "flower") {
    const std::string text = print_rule(live, type);
    saved.is_text = true;
    saved.body = text;
    return rule(saved);
  }
  const Treatment& treatment = *live.treatment;
  Bytes& encoded = encoded_[&treatment];
  if (encoded.empty() && treatment.target.size() <= wire::kMaxShortText) {
    encoded = {static_cast<char>(treatment.verdict), static_cast<char>(treatment.target.size())};
    encoded += treatment.target + (treatment.actions.empty() ? "" : print_actions(treatment.actions));
  }
  const std::string text = encoded.empty() ? print_rule(live, type) : "";
  saved.is_text = encoded.empty();
  saved.body = saved.is_text ? ByteView(text) : live.match;
  saved.extra = encoded;
  rule(saved);
}

void LiveEntry::live_edit(const SetEdits::Key& key, const SetEdits::Edit* held) {
  const SetEdits::Edit values = held != nullptr ? *held : SetEdits::Edit();
  edit({key.prefix, key.in, key.timed, values.rank, until(values.expires)});
}

state::Journal::Job list_job(state::Journal::Step step, const LiveSet& set, bool aside) {
  return {.step = step,
          .make_entry = [aside, name = set.declared.name, loaded = set.loaded, own = set.declared.list] {
            state::EntryWriter entry;
            if (aside) entry.aside();
            entry.set(name);
            loaded ? entry.list(*loaded, *own) : entry.no_list();
            return entry.take();
          }};
}

StateImage::StateImage(const Policy& policy, const SetStore& sets, const FileRules& file)
    : policy_(policy), sets_(sets), file_(file) {
  for (size_t stage = 0; stage < policy.layout().stages.size(); ++stage)
    first_new_sequence_.push_back(policy.table(stage).next_sequence);
  last_seen_sequence_ = first_new_sequence_;
}

bool StateImage::is_spoilt() {
  for (size_t stage = 0; stage < last_seen_sequence_.size(); ++stage) {
    const uint64_t next = policy_.table(stage).next_sequence;
    if (next < std::exchange(last_seen_sequence_[stage], next)) return true;
  }
  return false;
}

bool StateImage::add_slice(LiveEntry& entry) {
  if (stage_ < first_new_sequence_.size()) {
    entry.stage(policy_.layout().stages[stage_].name);
    if (add_rules(entry) || add_gone(entry)) return true;
    ++stage_;
    id_ = 0;
    name_offset_ = 0;
  } else if (set_ < sets_.all().size() && !add_edits(entry)) {
    ++set_;
    last_key_.reset();
  }
  return stage_ < first_new_sequence_.size() || set_ < sets_.all().size();
}

void StateImage::add_if_old(size_t stage, const RuleSpec& rule, LiveEntry& entry) const {
  if (rule.origin == Origin::Runtime && rule.sequence < first_new_sequence_[stage])
    entry.live_rule(rule, *policy_.layout().stages[stage].type);
}

bool StateImage::add_rules(LiveEntry& entry) {
  constexpr RuleId kAhead = 8;
  const RuleTable& table = policy_.table(stage_);
  for (size_t seen = 0; id_ < table.id_limit(); ++id_, ++seen) {
    if (seen == kImageSlice || entry.size() > kImageSliceBytes) return true;
    table.prefetch_record(id_ + kAhead);
    const RuleRecord* const record = table.record(id_);
    if (record != nullptr) add_if_old(stage_, spec_to_save(table, *record), entry);
  }
  return false;
}

bool StateImage::add_gone(LiveEntry& entry) {
  if (stage_ >= file_.names.size()) return false;
  const Bytes& all = file_.names[stage_];
  wire::Reader names(ByteView(all).substr(name_offset_));
  for (size_t seen = 0; seen < kImageSlice && !names.empty(); ++seen) {
    const std::string_view name = names.short_text();
    const RuleRecord* const record = policy_.table(stage_).find(name, NameIndex::hash(name));
    if (record == nullptr || record->sequence() >= kFirstRuntimeSequence) entry.gone(name);
  }
  name_offset_ = all.size() - names.rest().size();
  return !names.empty();
}

bool StateImage::add_edits(LiveEntry& entry) {
  const LiveSet& set = sets_.all()[set_];
  const auto& edits = set.edits->all();
  entry.set(set.declared.name);
  auto next = last_key_ ? edits.upper_bound(*last_key_) : edits.begin();
  for (size_t seen = 0; seen < kImageSlice && next != edits.end(); ++seen, ++next) {
    entry.live_edit(next->first, &next->second);
    last_key_ = next->first;
  }
  return next != edits.end();
}

void StateImage::add_replaced(std::span<const Change> changes, LiveEntry& entry) const {
  std::string_view named;
  for (const Change& change : changes) {
    if (change.kind != Change::Kind::Replace && change.kind != Change::Kind::Put) continue;
    const size_t stage = policy_.find_stage(change.stage).value();
    const RuleTable& table = policy_.table(stage);
    const RuleRecord* const record = table.find(change.rule.name, NameIndex::hash(change.rule.name));
    if (stage != stage_ || record == nullptr || record->id >= id_) continue;
    if (std::exchange(named, change.stage) != change.stage) entry.stage(change.stage);
    add_if_old(stage, spec_to_save(table, *record), entry);
  }
}

}  // namespace weir::control
