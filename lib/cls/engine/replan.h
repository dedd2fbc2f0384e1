#pragma once

#include <chrono>
#include <future>
#include <optional>
#include <stop_token>

#include "weir/cls/engine/build.h"

namespace weir::engine {

// Builds a stage's next index while updates and lookups go on, as build_index would at once. The writer
// samples the rules a slice at a time, a thread makes a plan from the sample, the writer fills the new tables
// a slice at a time, and a thread builds bit vectors for what they left. From the filling on, updates go to
// both indexes. Writer thread only.
class Replan {
 public:
  explicit Replan(const EngineStage& stage) : stage_(stage) {}
  ~Replan() { cancel(); }

  // Starts if `current` has drifted far enough, and does the next slice.
  Stage::Upkeep advance(const Index& current, const StageRules& rules);

  // Keeps the new index in step with an update, and hands it over if it is complete.
  std::unique_ptr<Index> follow(const StageUpdate& update);

  void cancel() noexcept;

  // Builds the next index at once instead.
  std::unique_ptr<Index> build_now(const StageRules& rules);

 private:
  using Clock = std::chrono::steady_clock;
  enum class Phase : uint8_t { Resting, Sampling, Planning, Filling, Vectoring, Complete };

  bool is_due(const Index& index) const;
  void work(const StageRules& rules);
  template <class Visit>
  bool walk_slice(size_t end, Visit visit);
  bool sample(const StageRules& rules);
  bool fill(const StageRules& rules);
  bool claim(RuleId id);

  const EngineStage& stage_;
  Phase phase_ = Phase::Resting;
  size_t cursor_ = 0;
  std::vector<std::pair<Order, RuleId>> ranking_;  // the planning thread's, while there is one
  std::vector<bool> is_filled_;                    // by id
  size_t edits_since_start_ = 0;
  std::optional<RuleSampler> sampler_;
  std::stop_source stop_thread_{std::nostopstate};
  std::future<Plan> plan_;
  std::future<std::vector<VectorsPtr>> vectors_;
  std::unique_ptr<Index> next_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point ended_ = started_;
  Clock::time_point last_update_ = started_;
};

}  // namespace weir::engine
