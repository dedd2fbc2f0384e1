// Turns a policy into a drop plan. It does not look for rules that overlap: it keeps their order. A rule that
// only drops becomes a drop, and each other rule before it a guard, which may be wider than the rule. So the
// kernel drops a packet only if that rule would be the first to meet it.
#pragma once

#include <map>

#include "weir/xdp/early_drop.h"
#include "weir/xdp/tier/policy_copy.h"

namespace weir::tier {

// A rule's place in the whole policy. The stage behind the last stands for `default`.
struct RulePosition {
  size_t stage = 0;
  Order order = 0;
  auto operator<=>(const RulePosition&) const = default;
};

struct DropSlot {
  RulePosition position;
  RuleId id = kNoRule;
  uint32_t own_rate = 0;
};

// Why a rule has no slot. These stand in the place of a slot's number.
enum NoSlot : uint32_t { kUnplanned = 0xfffffff0, kNoQueue, kBehind, kTooComplex, kTooManyShapes, kFull };

// Leads from a plan's slots, groups and ranks back to rules, stages and sets, and the other way.
struct RuleMapping {
  struct Blocker {
    size_t stage = 0;
    RuleId id = kNoRule;  // none if it is the whole stage
  };
  struct Stage {
    std::vector<uint32_t> slot_of_rule;  // by id; `default` has the id 0
    Blocker blocker;                     // of the rules that are kBehind
    std::vector<size_t> queue_classes;   // that go through it
  };

  std::vector<Stage> stages;
  std::vector<DropSlot> slots;  // in order
  std::vector<size_t> stage_of_group;
  std::map<std::string, DropRank, std::less<>> set_ranks;

  DropRank end() const { return rank_of_guard(static_cast<uint32_t>(slots.size())); }
  // The drops below this rank come before that position.
  DropRank rank_at(RulePosition position) const;
};

struct Planned {
  DropPlan plan;
  RuleMapping mapping;
};

// `queues` is by port. Any thread may call it.
Planned plan_drops(PolicyCopy policy, const std::vector<QueueSet>& queues, const DropLimits& limits);

}  // namespace weir::tier
