#pragma once

#include "weir/modules/sampling/tap.h"
#include "weir/pipeline/burst_hook.h"

namespace weir {

class WorkerSampler;

// The open taps, made ready for one version of the rules. It never changes, so any thread may read it.
struct TapPlan final : HookPlan {
  static constexpr RuleId kAnyRule = kNoRule + 1;

  struct Entry {
    std::shared_ptr<Tap> tap;
    uint32_t one_in;
    std::vector<RuleId> rule_by_stage;  // the rule that it asks for, kAnyRule or kNoRule; empty for any
  };

  BurstHook* begin(const Snapshot& snapshot, Burst& burst, const ActionRun& run) noexcept override;

  std::span<const std::unique_ptr<WorkerSampler>> workers;
  std::vector<Entry> entries;
  uint32_t one_in = UINT32_MAX;  // the highest rate that any of them can need
};

}  // namespace weir
