#pragma once

#include <atomic>
#include <list>

#include "weir/pipeline/flow_cache.h"
#include "weir/pipeline/grace.h"
#include "weir/pipeline/policy.h"
#include "weir/pipeline/snapshot.h"

namespace weir {

// What one worker counts outside the stages.
struct alignas(64) WorkerTotals {
  std::array<TrafficCounter, kVerdictCount> verdicts;
  TrafficCounter unmatched;
  std::array<TrafficCounter, kMalformedCauses> malformed;
  std::array<TrafficCounter, kDropCauses> drops;
  TrafficCounter copies;
  std::array<Counter, kHopEvents> hop_events;
  CacheCounters cache;
};

// What a commit replaced, kept until no worker can be using it.
struct Retirement {
  struct Part {
    RuleTable* table;
    std::unique_ptr<Classifier> classifier;
    std::vector<RuleId> ids;
  };

  Version version = 0;  // of the commit
  GracePeriods::Token token = 0;
  size_t bytes = 0;
  std::unique_ptr<Snapshot> snapshot;
  std::vector<std::shared_ptr<RuleTable>> tables;  // of the layout before, if it changed
  std::vector<Part> parts;
};

// The inside of a Policy.
struct PolicyState {
  explicit PolicyState(PolicyOptions chosen)
      : options(std::move(chosen)), totals(options.workers), grace(options.workers) {}

  // Shared with the workers, and apart from what the writer keeps changing.
  alignas(64) std::atomic<const Snapshot*> published = nullptr;
  const PolicyOptions options;
  std::vector<WorkerTotals> totals;
  GracePeriods grace;

  // Only the writer's thread uses the rest. Each member may refer to those above it.
  alignas(64) Version version = 0;
  std::vector<std::unique_ptr<PolicyPart>> parts;
  ActionContext action_context{.ports = options.ports, .workers = options.workers};
  sets::Catalog sets;

  Offload* offload = nullptr;
  OutcomePool outcomes;
  std::vector<std::shared_ptr<RuleTable>> tables;  // in the layout's order
  std::unique_ptr<Snapshot> snapshot;
  std::list<Retirement> retirements;
  size_t retired_bytes = 0;
};

}  // namespace weir
