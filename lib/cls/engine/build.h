// Turns a stage's rules into a sample or an index. Writer thread only.
#pragma once

#include <random>

#include "weir/cls/engine/engine_stage.h"
#include "weir/cls/engine/index.h"
#include "weir/cls/engine/sample.h"

namespace weir::engine {

// Inserts or erases rules' patterns, in groups large enough for the index to prefetch. What no table takes
// goes to the index's remainder.
class IndexWriter final : PatternSink {
 public:
  enum Direction : uint8_t { Insert, Erase };

  IndexWriter(const EngineStage& stage, Index& index, Direction direction)
      : stage_(stage), index_(index), direction_(direction) {}

  void write(std::span<const StageRule> rules);  // and flushes
  void write(const StageRule& rule);
  void flush();

 private:
  void add(const Pattern& pattern) override;
  void write_group();
  void spill(const Entry& entry);

  static constexpr size_t kGroup = 32;
  const EngineStage& stage_;
  Index& index_;
  Direction direction_;
  const StageRule* rule_ = nullptr;
  std::vector<Entry> group_;
  // The remainder takes or loses these whole, so their further patterns need no place.
  std::vector<StageRule> whole_rules_;
  RuleId last_whole_ = kNoRule;
};

// Draws an even sample of bounded size from the rules that it is shown.
class RuleSampler final : PatternSink {
 public:
  RuleSampler(const EngineStage& stage, size_t rules);

  // Whether to show it the rule with this id.
  bool wants(RuleId id) const { return id * 0x9e3779b1U <= rule_threshold_; }
  void show(const StageRule& rule);
  Sample take() { return std::move(sample_); }

 private:
  void add(const Pattern& pattern) override;

  const EngineStage& stage_;
  uint32_t rule_threshold_;
  Order order_ = 0;
  // For rules of very many patterns. A fixed stride could miss all those of one family.
  size_t one_in_ = 1;
  std::mt19937 random_{1};
  Sample sample_;
};

// Plans and fills an index in one go.
std::unique_ptr<Index> build_index(const EngineStage& stage, const StageRules& rules);

}  // namespace weir::engine
