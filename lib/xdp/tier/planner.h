// Turns a policy into a plan for XDP. It does not look for rules that overlap: it keeps their order. A rule
// whose match XDP cannot hold exactly becomes a guard, which may be wider than the rule and leaves its
// packets to the workers. So the kernel applies a rule only to packets that it would be the first to meet.
#pragma once

#include "weir/xdp/tier/fragment_guard.h"
#include "weir/xdp/tier/plan_sets.h"
#include "weir/xdp/tier/policy_copy.h"

namespace weir::tier {

// A rule's place in the whole policy. The stage behind the last stands for `default`.
struct RulePosition {
  size_t stage = 0;
  Order order = 0;
  auto operator<=>(const RulePosition&) const = default;
};

// A rule that XDP applies has a slot to itself. Of the others, neighbours with one effect share a slot.
struct Slot {
  RulePosition position;  // of its last rule
  RuleId id = kNoRule;    // none if it is shared
  uint32_t own_rate = 0;
  uint16_t next_stage = 0;  // where GoOn leads
  Effect effect;
  FragmentGuard::Verdict fragments;
};

// Why a rule has no slot to itself. These stand in the place of a slot's number.
enum NoSlot : uint32_t {
  kUnplanned = 0xfffffff0,
  kNoQueue,
  kNeedsWorker,  // for its verdict or its actions
  kShadowed,     // a rule before it in its stage takes every packet
  kUnevenJump,
  // From here on, XDP cannot apply it even while no worker is there.
  kWildJump,
  kRewritesWhatIsRead,
  kGoesOnOddly,
  kBehind,
  kTooComplex,
  kTooManyShapes,
  kFull
};

// Leads from a plan's slots, groups and ranks back to rules, stages and sets, and the other way.
struct RuleMapping {
  struct Blocker {
    size_t stage = 0;
    RuleId id = kNoRule;  // none if it is the whole stage
  };
  struct Stage {
    std::vector<uint32_t> slot_of_rule;  // by id; `default` has the id 0
    std::optional<Blocker> earlier;      // sends all the packets that would come here to the workers
    Blocker blocker;                     // of the rules that are kBehind or kShadowed
    std::vector<size_t> queue_classes;   // that go through it
    std::vector<uint32_t> jumps_over;    // the slots whose packets leave it out
  };

  std::vector<Stage> stages;
  std::vector<Slot> slots;  // in order
  std::vector<size_t> stage_of_group;
  PlanSets sets;
  bool is_full = false;       // so a smaller set may make room for more rules
  FieldBits rewrites = 0;     // of all rules' effects
  PlanRank deciding_end = 0;  // behind the last entry that XDP can apply beside the workers

  PlanRank end() const { return rank_of_slot(static_cast<uint32_t>(slots.size())); }
  // The entries below this rank come before that position.
  PlanRank rank_at(RulePosition position) const;
};

struct Planned {
  XdpPlan plan;
  RuleMapping mapping;
};

// `queues` is by port. Any thread may call it.
Planned make_plan(PolicyCopy policy, const std::vector<QueueSet>& queues, const PlanLimits& limits);

}  // namespace weir::tier
