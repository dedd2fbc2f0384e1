#pragma once

#include "bench/workload.h"
#include "weir/cls/flower/flower.h"

namespace weir::bench {

// A flower stage on its own, with a trace laid out as the parser leaves it.
class EngineLookup final : StageRules {
 public:
  EngineLookup(std::span<const ClassBenchRule> rules, bool ipv6);

  // A trace is a whole number of bursts.
  void load(std::span<const Header> trace);  // in place of the last
  LookupBound bound() const { return *stage_->bound(); }

  // Looks the whole trace up, and leaves each header's rule index, or kNoRule, in `answers`.
  void run(std::span<uint32_t> answers);

  // The steps that each header's lookup takes.
  std::vector<size_t> count_steps(std::span<const Header> headers) const;

  double build_seconds = 0;
  size_t table_bytes = 0;

 private:
  size_t size() const override { return matches_.size(); }
  RuleId id_limit() const override { return static_cast<RuleId>(matches_.size()); }
  std::optional<StageRule> by_id(RuleId id) const override { return StageRule{id, id, matches_[id]}; }

  std::vector<Bytes> matches_;
  std::unique_ptr<Stage> stage_;
  std::unique_ptr<Classifier> classifier_;
  bool ipv6_;
  unsigned words_;              // how many key words the trace has
  std::vector<uint32_t> keys_;  // burst by burst, word by word
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
};

}  // namespace weir::bench
