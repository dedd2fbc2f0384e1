#include "weir/cls/engine/build.h"

#include <algorithm>

#include "weir/cls/engine/planner.h"

namespace weir::engine {

void IndexWriter::write(std::span<const StageRule> rules) {
  const auto fetch = [](const StageRule& rule) {
    prefetch(rule.match.data());
    prefetch(rule.match.data() + rule.match.size());
  };
  for_each_ahead(rules, fetch, [&](const StageRule& rule) { write(rule); });
  flush();
}

void IndexWriter::write(const StageRule& rule) {
  rule_ = &rule;
  stage_.patterns(rule, *this);
}

void IndexWriter::add(const Pattern& pattern) {
  if (direction_ == Insert && rule_->id == last_whole_) return;
  group_.reserve(kGroup);
  group_.emplace_back(pattern, *rule_);
  if (group_.size() == kGroup) write_group();
}

void IndexWriter::write_group() {
  index_.prefetch(group_);
  for (const Entry& entry : group_) {
    if (direction_ == Erase) {
      if (index_.erase(entry) || std::exchange(last_whole_, entry.rule.id) == entry.rule.id) continue;
      index_.erase_from_remainder(entry.rule);
    } else if (entry.rule.id != last_whole_ && !index_.insert(entry)) {
      spill(entry);
    }
  }
  group_.clear();
}

void IndexWriter::spill(const Entry& entry) {
  if (!entry.pattern.stands_in) return index_.add_to_remainder({entry.pattern}, entry.rule);
  // Its patterns that are in tables stay there, where they do no harm. The stage cannot be asked for its
  // products yet, since it may be in the middle of a rule.
  last_whole_ = entry.rule.id;
  whole_rules_.push_back(entry.rule);
}

void IndexWriter::flush() {
  write_group();
  for (const StageRule& rule : whole_rules_) {
    for (Product& product : stage_.products(rule)) index_.add_to_remainder(std::move(product), rule);
  }
  whole_rules_.clear();
}

RuleSampler::RuleSampler(const EngineStage& stage, size_t rules) : stage_(stage) {
  sample_.share = std::min(1.0, static_cast<double>(Sample::kMostEntries) / static_cast<double>(rules + 1));
  sample_.rule_share = sample_.share;
  rule_threshold_ = static_cast<uint32_t>(sample_.share * UINT32_MAX);
}

void RuleSampler::show(const StageRule& rule) {
  order_ = rule.order;
  stage_.patterns(rule, *this);
}

void RuleSampler::add(const Pattern& pattern) {
  if (one_in_ != 1 && random_() % one_in_ != 0) return;
  sample_.add(pattern, order_);
  if (sample_.size() < 2 * Sample::kMostEntries) return;
  std::vector<uint8_t> half(sample_.size());
  for (uint8_t& keep : half) keep = random_() % 2;
  sample_.filter(half);
  sample_.share /= 2;
  one_in_ *= 2;
}

std::unique_ptr<Index> build_index(const EngineStage& stage, const StageRules& rules) {
  std::vector<StageRule> all;
  all.reserve(rules.size());
  RuleSampler sampler(stage, rules.size());
  for (RuleId id = 0; id < rules.id_limit(); ++id) {
    const std::optional<StageRule> rule = rules.by_id(id);
    if (!rule) continue;
    all.push_back(*rule);
    if (sampler.wants(id)) sampler.show(*rule);
  }
  // The first rules get the first tables, so that their hits let a lookup skip the rest.
  if (!std::ranges::is_sorted(all, {}, &StageRule::order)) std::ranges::sort(all, {}, &StageRule::order);
  auto index = std::make_unique<Index>(make_plan(sampler.take()));
  IndexWriter(stage, *index, IndexWriter::Insert).write(all);
  index->settle();
  index->set_edits(0);
  index->mark_built();
  return index;
}

}  // namespace weir::engine
