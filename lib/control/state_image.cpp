#include "weir/control/state_image.h"

#include <algorithm>
#include <utility>

#include "weir/pipeline/rule_table.h"

namespace weir::control {
namespace {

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

StateImage::StateImage(const Policy& policy, const FileRules& file, std::vector<ImageWalk> walks)
    : policy_(policy), file_(file), walks_(std::move(walks)) {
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
  } else if (walk_ < walks_.size() && !walks_[walk_](entry)) {
    ++walk_;
  }
  return stage_ < first_new_sequence_.size() || walk_ < walks_.size();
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
