#include "weir/xdp/tier/planner.h"

#include <algorithm>

#include "weir/xdp/tier/grouping.h"

namespace weir::tier {
namespace {

template <class List, class Item>
bool is_empty_or_has(const List& list, const Item& item) {
  return list.empty() || std::find(list.begin(), list.end(), item) != list.end();
}

class DropPlanner {
 public:
  DropPlanner(PolicyCopy& policy, const DropLimits& limits)
      : policy_(policy), limits_(limits), grouping_(plan_.groups, limits, policy.sets) {
    // `default` is one more stage, with one rule that meets every packet.
    StageCopy& last = policy_.stages.emplace_back(StageCopy{.id_limit = 1});
    last.rules.push_back({.drops = policy_.drops_unmatched});
    mapping_.stages.resize(policy_.stages.size());
  }

  Planned run(const std::vector<QueueSet>& queues) && {
    for (size_t port = 0; port < queues.size(); ++port) add_queue_classes(port, queues[port]);
    blockers_.resize(plan_.queue_classes.size());
    for (const StageCopy& stage : policy_.stages) {
      for (const RuleCopy& rule : stage.rules) drops_left_ += rule.drops ? 1 : 0;
    }
    for (size_t stage = 0; stage < policy_.stages.size(); ++stage) add_stage(stage);
    trim();
    plan_.slots = mapping_.slots.size();
    mapping_.set_ranks = std::move(grouping_.set_ranks);
    return {std::move(plan_), std::move(mapping_)};
  }

 private:
  void add_queue_classes(size_t port, const QueueSet& bound) {
    std::map<std::vector<size_t>, QueueSet> by_stages;
    for (uint16_t queue = 0; queue < kMaxQueues; ++queue) {
      if (!bound[queue]) continue;
      std::vector<size_t> stages;
      for (size_t stage = 0; stage < policy_.stages.size(); ++stage) {
        const StageSpec& spec = policy_.stages[stage].spec;
        if (is_empty_or_has(spec.ports, policy_.ports[port]) && is_empty_or_has(spec.queues, queue))
          stages.push_back(stage);
      }
      by_stages[stages].set(queue);
    }
    for (const auto& [stages, queues] : by_stages) {
      if (plan_.queue_classes.size() == limits_.queue_classes) return;
      for (const size_t stage : stages)
        mapping_.stages[stage].queue_classes.push_back(plan_.queue_classes.size());
      plan_.queue_classes.push_back({static_cast<PortIndex>(port), queues});
    }
  }

  void add_stage(size_t index) {
    StageCopy& stage = policy_.stages[index];
    RuleMapping::Stage& seen = mapping_.stages[index];
    seen.slot_of_rule.assign(stage.id_limit, kUnplanned);
    std::vector<size_t> open = seen.queue_classes;
    std::erase_if(open, [&](size_t queue_class) { return blockers_[queue_class].has_value(); });
    // The report names the nearest blocker, since moving a rule before that one is enough.
    for (const size_t queue_class : seen.queue_classes) {
      const std::optional<RuleMapping::Blocker>& blocker = blockers_[queue_class];
      if (blocker && blocker->stage >= seen.blocker.stage) seen.blocker = *blocker;
    }

    const auto wins = [](const RuleCopy& a, const RuleCopy& b) { return a.order < b.order; };
    if (!open.empty() && drops_left_ != 0 && !std::is_sorted(stage.rules.begin(), stage.rules.end(), wins))
      std::sort(stage.rules.begin(), stage.rules.end(), wins);
    grouping_.begin_stage();
    const size_t first_group = plan_.groups.size();
    bool blocked = open.empty() || stage.opaque;
    if (!open.empty()) seen.blocker = {index};
    for (const RuleCopy& rule : stage.rules) {
      if (drops_left_ == 0) break;
      drops_left_ -= rule.drops ? 1 : 0;
      if (blocked) {
        seen.slot_of_rule[rule.id] = seen.queue_classes.empty() ? kNoQueue : kBehind;
      } else if (!add_rule(index, rule)) {
        blocked = true;
        seen.blocker.id = rule.id;
      }
    }

    mapping_.stage_of_group.resize(plan_.groups.size(), index);
    for (const size_t queue_class : open) {
      for (size_t group = first_group; group < plan_.groups.size(); ++group)
        plan_.queue_classes[queue_class].groups |= 1U << group;
      if (blocked) blockers_[queue_class] = seen.blocker;
    }
    stage = {};
  }

  // False if no packet can be known to get past the rule. Such a guard needs no entry: none follows it.
  bool add_rule(size_t stage, const RuleCopy& rule) {
    const ByteView match = policy_.stages[stage].match(rule);
    if (match.empty() && !rule.drops) return false;
    grouping_.read(match);
    const auto slot = static_cast<uint32_t>(mapping_.slots.size());
    const bool drops = rule.drops && slot < limits_.slots;
    const Fit fit = grouping_.add_exact(drops ? rank_of_drop(slot) : rank_of_guard(slot));
    uint32_t& slot_or_reason = mapping_.stages[stage].slot_of_rule[rule.id];
    if (drops && fit == Fit::Exact) {
      mapping_.slots.push_back({{stage, rule.order}, rule.id, rule.own_rate});
      slot_or_reason = slot;
    } else {
      slot_or_reason = fit == Fit::TooComplex      ? kTooComplex
                       : fit == Fit::TooManyShapes ? kTooManyShapes
                                                   : kFull;
    }
    return !match.empty() && (fit == Fit::Exact || grouping_.add_wider(rank_of_guard(slot)));
  }

  // A guard behind the last drop has no effect.
  void trim() {
    const auto is_idle = [&](const auto& span) { return span.rank >= mapping_.end(); };
    while (!plan_.groups.empty() && plan_.groups.back().first >= mapping_.end()) plan_.groups.pop_back();
    mapping_.stage_of_group.resize(plan_.groups.size());
    for (DropGroup& group : plan_.groups) {
      std::erase_if(group.narrow, is_idle);
      std::erase_if(group.wide, is_idle);
    }
  }

  PolicyCopy& policy_;
  const DropLimits limits_;
  DropPlan plan_;
  RuleMapping mapping_;
  Grouping grouping_;
  std::vector<std::optional<RuleMapping::Blocker>> blockers_;  // by queue class
  size_t drops_left_ = 0;
};

}  // namespace

DropRank RuleMapping::rank_at(RulePosition position) const {
  const auto later = std::partition_point(slots.begin(), slots.end(),
                                          [&](const DropSlot& slot) { return slot.position < position; });
  return rank_of_guard(static_cast<uint32_t>(later - slots.begin()));
}

Planned plan_drops(PolicyCopy policy, const std::vector<QueueSet>& queues, const DropLimits& limits) {
  return DropPlanner(policy, limits).run(queues);
}

}  // namespace weir::tier
