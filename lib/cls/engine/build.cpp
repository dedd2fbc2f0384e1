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
  group_.reserve(kGroup);
  group_.emplace_back(pattern, *rule_);
  if (group_.size() == kGroup) flush();
}

void IndexWriter::flush() {
  direction_ == Insert ? index_.insert(group_) : index_.erase(group_);
  group_.clear();
}

RuleSampler::RuleSampler(const EngineStage& stage, size_t rules) : stage_(stage) {
  sample_.share = std::min(1.0, static_cast<double>(Sample::kMostEntries) / static_cast<double>(rules + 1));
  rule_threshold_ = static_cast<uint32_t>(sample_.share * UINT32_MAX);
}

void RuleSampler::show(const StageRule& rule) {
  order_ = rule.order;
  stage_.patterns(rule, *this);
}

void RuleSampler::add(const Pattern& pattern) {
  if (seen_++ % stride_ != 0) return;
  sample_.add(pattern, order_);
  if (sample_.size() < 2 * Sample::kMostEntries) return;
  std::vector<uint8_t> every_other(sample_.size());
  for (size_t i = 0; i < every_other.size(); i += 2) every_other[i] = 1;
  sample_.filter(every_other);
  sample_.share /= 2;
  stride_ *= 2;
}

std::unique_ptr<Index> build_index(const EngineStage& stage, const StageRules& rules) {
  std::vector<StageRule> all;
  all.reserve(rules.size());
  RuleSampler sampler(stage, rules.size());
  for (RuleId id = rules.id_limit(); id-- > 0;) {
    const std::optional<StageRule> rule = rules.by_id(id);
    if (!rule) continue;
    all.push_back(*rule);
    if (sampler.wants(id)) sampler.show(*rule);
  }
  // Last rule first, so that each goes to the head of its chain, however long that is.
  const auto later = [](const StageRule& left, const StageRule& right) { return left.order > right.order; };
  if (!std::is_sorted(all.begin(), all.end(), later)) std::sort(all.begin(), all.end(), later);

  auto index = std::make_unique<Index>(make_plan(sampler.take()));
  IndexWriter(stage, *index, IndexWriter::Insert).write(all);
  index->mark_built();
  return index;
}

}  // namespace weir::engine
