#pragma once

#include "weir/modules/sampling/worker_sampler.h"
#include "weir/pipeline/early_samples.h"

namespace weir {

// A policy's open taps. Writer thread only, but for what it has from EarlySamples.
class Sampler final : public PolicyPart, public EarlySamples {
 public:
  explicit Sampler(Policy& policy);

  // From the next burst on, and for as long as the handle lives, `sink` gets the packets that `spec` asks
  // for. Throws InputError if the spec is bad, and Error if too many taps are open.
  std::unique_ptr<TapHandle> open_tap(const TapSpec& spec, std::shared_ptr<SampleSink> sink);

  bool has_taps() const { return !taps_.empty(); }
  bool has_sample_actions() const { return policy_.outcomes().highest_sample_rate() != 0; }

  // Moves what the workers have picked into the sinks, as maintain also does.
  void drain() noexcept;

  void plan(std::span<const std::shared_ptr<RuleTable>> tables, Snapshot& next) override;
  void commit() noexcept override { stale_ = false; }
  void retire(const Snapshot& /*old*/) noexcept override { drain(); }  // samples point into their snapshot
  std::chrono::milliseconds maintain() noexcept override;

  uint64_t generation() const override { return generation_; }
  uint32_t one_in(std::string_view stage, std::string_view rule, Verdict verdict,
                  uint32_t own_rate) const override;
  bool singles_out(std::string_view stage, std::string_view rule, uint32_t own_rate) const override;
  bool is_listening() const override;
  void offer(const EarlySample& early) override;
  void lose(uint64_t samples) override;

 private:
  // Forgets closed taps, and keeps the others to their budgets. True until a new plan is in force.
  bool needs_plan() noexcept;

  Policy& policy_;
  std::vector<std::unique_ptr<WorkerSampler>> workers_;  // made with the first tap

  mutable std::mutex mutex_;  // for changing taps_, and for other threads to read it; taken before a tap's
  std::vector<std::shared_ptr<Tap>> taps_;
  SamplingRandom random_;
  std::atomic<uint64_t> generation_ = 0;
  bool stale_ = false;
};

}  // namespace weir
