#include "weir/xdp/tier/planner.h"

#include <algorithm>

#include "weir/xdp/tier/grouping.h"

namespace weir::tier {
namespace {

template <class List, class Item>
bool is_empty_or_has(const List& list, const Item& item) {
  return list.empty() || std::find(list.begin(), list.end(), item) != list.end();
}

// Whether `mark` only keeps each rule with `go_on` from being found again. Then the first of the other rules
// that a packet meets ends its walk, whichever it has gone on from.
bool goes_on_plainly(const StageCopy& stage) {
  if (std::ranges::none_of(stage.rules, [](const RuleCopy& rule) { return rule.go_on != 0; })) return true;
  return std::ranges::all_of(stage.rules, [&](const RuleCopy& rule) {
    bool reads_mark = false;
    Term term;
    for (TermReader reader(stage.match(rule)); reader.next(term);) {
      if (term.field != Field::Mark) continue;
      if (term.negated || term.highest() >= rule.go_on || !term.holds(0)) return false;
      reads_mark = true;
    }
    return reads_mark || rule.go_on == 0;
  });
}

// Tracking is left out, since XDP then leaves the fragments that it would pass to the workers anyway.
FieldBits fields_enforced(const PolicyCopy& policy) {
  FieldBits read = 0;
  for (const StageCopy& stage : policy.stages) {
    if (stage.spec.monitor) continue;
    if (stage.opaque) return ~FieldBits{0};
    for (const RuleCopy& rule : stage.rules) read |= fields_read_by(stage.match(rule));
  }
  return read;
}

class Planner {
 public:
  Planner(PolicyCopy& policy, const PlanLimits& limits)
      : policy_(policy), limits_(limits), grouping_(plan_.groups, limits, policy.sets) {
    // `default` is one more stage, with one rule that meets every packet.
    StageCopy& last = policy_.stages.emplace_back(StageCopy{.id_limit = 1});
    last.rules.push_back({.effect = policy_.unmatched});
    mapping_.stages.resize(policy_.stages.size());
    mapping_.slots.emplace_back();  // the program falls back on the first slot whenever it is unsure
    plan_.tracking = policy_.tracking;
    plan_.passes_unknown = policy_.unmatched.action == XdpAction::Pass;
    plan_.passes_malformed = policy_.passes_malformed;
  }

  Planned run(const std::vector<QueueSet>& queues) && {
    for (size_t port = 0; port < queues.size(); ++port) add_queue_classes(port, queues[port]);
    paths_.resize(plan_.queue_classes.size());
    find_rewrites_that_are_read();
    for (size_t stage = 0; stage < policy_.stages.size(); ++stage) add_stage(stage);
    for (const Slot& slot : mapping_.slots) {
      const auto next = std::ranges::lower_bound(mapping_.stage_of_group, size_t{slot.next_stage});
      plan_.rules.push_back(
          {slot.effect.action, slot.effect.held, static_cast<uint8_t>(next - mapping_.stage_of_group.begin()),
           policy_.stages[slot.position.stage].spec.monitor, slot.fragments.leaves_fragments,
           slot.fragments.leaves_first_fragments, slot.fragments.leaves_hidden_protocols});
    }
    mapping_.sets = grouping_.finish();
    return {std::move(plan_), std::move(mapping_)};
  }

 private:
  using Blocker = RuleMapping::Blocker;

  // How far XDP can follow a queue class's packets.
  struct Path {
    std::optional<Blocker> diverted;  // from there on, only while no worker is there
    bool ended = false;               // not even then
    size_t farthest_jump = 0;         // some packets get to this stage whatever lies between
  };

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

  void find_rewrites_that_are_read() {
    for (const StageCopy& stage : policy_.stages) {
      for (const RuleCopy& rule : stage.rules) mapping_.rewrites |= rule.effect.rewrites;
    }
    read_behind_.resize(policy_.stages.size());
    for (size_t index = policy_.stages.size() - 1; index > 0 && mapping_.rewrites != 0; --index) {
      const StageCopy& stage = policy_.stages[index];
      FieldBits& read = read_behind_[index - 1] = read_behind_[index];
      if (stage.spec.monitor) continue;
      for (const RuleCopy& rule : stage.rules) read |= fields_read_by(stage.match(rule));
    }
  }

  // The nearest one, since moving a rule before that is enough. Nothing if some packets come here in XDP.
  std::optional<Blocker> find_earlier_blocker(const RuleMapping::Stage& stage) const {
    std::optional<Blocker> nearest;
    for (const size_t queue_class : stage.queue_classes) {
      const std::optional<Blocker>& blocker = paths_[queue_class].diverted;
      if (!blocker) return std::nullopt;
      if (!nearest || blocker->stage > nearest->stage) nearest = blocker;
    }
    return nearest;
  }

  void add_stage(size_t index) {
    StageCopy& stage = policy_.stages[index];
    RuleMapping::Stage& seen = mapping_.stages[index];
    seen.slot_of_rule.assign(stage.id_limit, kUnplanned);
    seen.earlier = find_earlier_blocker(seen);
    seen.blocker = {index};
    std::vector<size_t> open = seen.queue_classes;
    std::erase_if(open, [&](size_t queue_class) { return paths_[queue_class].ended; });
    if (open.empty()) {
      for (const RuleCopy& rule : stage.rules)
        seen.slot_of_rule[rule.id] = seen.queue_classes.empty() ? kNoQueue : kBehind;
      return;
    }

    const size_t first_group = plan_.groups.size();
    grouping_.begin_stage(index + 1 == policy_.stages.size());
    const Ending ending = add_rules(index);
    mapping_.stage_of_group.resize(plan_.groups.size(), index);
    for (PlanGroup& group : std::span(plan_.groups).subspan(first_group)) {
      // Tracking may change the destination, and never the source.
      group.tracked = policy_.tracked_stages.have_state(index) &&
                      (!group.match.empty() || group.key.value_or(Field::SrcIp) != Field::SrcIp);
      // It could only stop the search, for want of a connection's state.
      if (stage.spec.monitor) group.holding = Holding::Never;
    }
    for (const size_t queue_class : open) {
      for (size_t group = first_group; group < plan_.groups.size(); ++group)
        plan_.queue_classes[queue_class].groups |= uint64_t{1} << group;
      Path& path = paths_[queue_class];
      path.ended = ending == Ending::Blocked;
      if (path.ended || (ending == Ending::Diverted && path.farthest_jump <= index))
        path.diverted = seen.blocker;
    }
    stage = {.spec = std::move(stage.spec)};
  }

  enum class Ending : uint8_t {
    Open,
    Diverted,  // all packets that get this far go to the workers
    Blocked    // and no entry says so, so none may follow
  };

  Ending add_rules(size_t index) {
    StageCopy& stage = policy_.stages[index];
    RuleMapping::Stage& seen = mapping_.stages[index];
    if (!std::ranges::is_sorted(stage.rules, {}, &RuleCopy::order))
      std::ranges::sort(stage.rules, {}, &RuleCopy::order);
    const auto leave_out = [&](auto from, NoSlot reason) {
      for (; from != stage.rules.end(); ++from) seen.slot_of_rule[from->id] = reason;
    };
    if (stage.opaque) return guard_the_rest({index, 0});
    goes_on_plainly_ = stage.spec.monitor || goes_on_plainly(stage);
    for (auto rule = stage.rules.begin(); rule != stage.rules.end(); ++rule) {
      seen.blocker.id = rule->id;
      if (!add_rule(index, *rule)) {
        leave_out(rule + 1, kBehind);
        return guard_the_rest({index, rule->order});
      }
      if (rule->match_size != 0) continue;
      leave_out(rule + 1, kShadowed);
      return mapping_.slots.back().effect.is_in_xdp() ? Ending::Open : Ending::Diverted;
    }
    return Ending::Open;
  }

  // While no worker is there, a stage that only monitors need not stop a packet. Nor need one that only
  // drops, if what it may drop would be passed anyway; the drops behind it then still hold.
  bool can_be_skipped(size_t index) const {
    const StageCopy& stage = policy_.stages[index];
    return stage.spec.monitor || (stage.only_filters && plan_.passes_unknown);
  }

  Ending guard_the_rest(RulePosition from) {
    if (!can_be_skipped(from.stage)) return Ending::Blocked;
    grouping_.read({});
    const Slot guard = guard_at(from, Holding::Always);
    if (grouping_.add_exact(rank_for(guard), Holding::Always) != Fit::Exact) return Ending::Blocked;
    keep(guard);
    return Ending::Diverted;
  }

  // For an entry that more packets meet than meet its rule.
  Slot guard_at(RulePosition position, Holding holding) const {
    return {.position = position,
            .next_stage = static_cast<uint16_t>(position.stage + 1),
            .effect = {.held = can_be_skipped(position.stage) ? XdpAction::GoOn : XdpAction::Unknown,
                       .holding = holding}};
  }

  bool can_share_last_slot(const Slot& slot) const {
    const Slot& last = mapping_.slots.back();
    return mapping_.slots.size() > 1 && slot.id == kNoRule && last.id == kNoRule &&
           slot.effect == last.effect && slot.next_stage == last.next_stage &&
           slot.position.stage == last.position.stage;
  }

  PlanRank rank_for(const Slot& slot) const {
    const auto number = static_cast<uint32_t>(mapping_.slots.size() - (can_share_last_slot(slot) ? 1 : 0));
    return rank_of_slot(number) + (slot.effect.action == XdpAction::Drop ? 1 : 0);
  }

  void keep(const Slot& slot) {
    if (can_share_last_slot(slot)) mapping_.slots.pop_back();
    mapping_.slots.push_back(slot);
    const size_t stage = slot.position.stage;
    if (slot.effect.decides() && !mapping_.stages[stage].earlier) mapping_.deciding_end = mapping_.end();
    if (slot.effect.action != XdpAction::GoOn || slot.next_stage == stage + 1) return;
    for (size_t skipped = stage + 1; skipped < slot.next_stage; ++skipped) {
      if (sees_all_of(skipped, stage))
        mapping_.stages[skipped].jumps_over.push_back(mapping_.slots.size() - 1);
    }
    for (const size_t queue_class : mapping_.stages[stage].queue_classes)
      paths_[queue_class].farthest_jump =
          std::max<size_t>(paths_[queue_class].farthest_jump, slot.next_stage);
  }

  bool sees_all_of(size_t stage, size_t other) const {
    return std::ranges::includes(mapping_.stages[stage].queue_classes, mapping_.stages[other].queue_classes);
  }

  // Takes from a `goto` what XDP cannot do, and returns why.
  NoSlot limit_jump(Slot& slot) {
    const size_t from = slot.position.stage;
    if (std::exchange(last_jumping_stage_, from) != from) ++jumping_stages_;
    if (slot.next_stage <= from || jumping_stages_ > kMaxJumps) {
      slot.effect = {};
      return kWildJump;
    }
    // What enters a stage is counted by queue class, less what the rules that jump over it have counted.
    const std::vector<size_t>& own = mapping_.stages[from].queue_classes;
    for (size_t skipped = from + 1; skipped < slot.next_stage; ++skipped) {
      const std::vector<size_t>& others = mapping_.stages[skipped].queue_classes;
      if (sees_all_of(skipped, from) || std::ranges::find_first_of(own, others) == own.end()) continue;
      slot.effect.action = XdpAction::Unknown;
      return kUnevenJump;
    }
    return kNeedsWorker;
  }

  // Takes from a rule what XDP cannot do in a worker's place. Returns why, or else `reason`.
  uint32_t limit_holding(Slot& slot, uint32_t reason) const {
    Effect& effect = slot.effect;
    const bool looks_further = effect.holding != Holding::Always;
    if (looks_further && !goes_on_plainly_) {
      effect = {};
      return kGoesOnOddly;
    }
    if ((effect.rewrites & read_behind_[slot.position.stage]) == 0) return reason;
    effect = {.holding = looks_further ? Holding::BothWays : Holding::Always};
    return kRewritesWhatIsRead;
  }

  // False if the rule got no entry at all.
  bool add_rule(size_t stage, const RuleCopy& rule) {
    Slot slot{{stage, rule.order}, rule.id, rule.own_rate, static_cast<uint16_t>(stage + 1), rule.effect};
    uint32_t& slot_or_reason = mapping_.stages[stage].slot_of_rule[rule.id] = kNeedsWorker;
    if (rule.jump != RuleCopy::kNoJump) {
      slot.next_stage = rule.jump;
      slot_or_reason = limit_jump(slot);
    }
    slot_or_reason = limit_holding(slot, slot_or_reason);
    if (!slot.effect.is_in_xdp()) slot.id = kNoRule;
    if (policy_.follows_fragments)
      slot.fragments = fragment_guard_.add(policy_.stages[stage].match(rule), slot.effect.action);

    grouping_.read(policy_.stages[stage].match(rule));
    const bool has_room = mapping_.slots.size() <= limits_.slots || can_share_last_slot(slot) ||
                          stage + 1 == policy_.stages.size();
    const Fit fit = has_room ? grouping_.add_exact(rank_for(slot), slot.effect.holding) : Fit::Full;
    if (fit == Fit::Exact) {
      keep(slot);
      if (slot.id != kNoRule) slot_or_reason = mapping_.slots.size() - 1;
      return true;
    }
    slot_or_reason = fit == Fit::TooComplex      ? kTooComplex
                     : fit == Fit::TooManyShapes ? kTooManyShapes
                                                 : kFull;
    mapping_.is_full = mapping_.is_full || fit == Fit::Full;
    // A drop that XDP cannot apply need not hide those that it can.
    const bool hides_drops = slot.effect.held == XdpAction::Drop && plan_.passes_unknown;
    const Slot guard = guard_at(slot.position, hides_drops ? Holding::Never : slot.effect.holding);
    if (!grouping_.add_wider(rank_for(guard), guard.effect.holding)) return false;
    keep(guard);
    return true;
  }

  PolicyCopy& policy_;
  const PlanLimits limits_;
  XdpPlan plan_;
  RuleMapping mapping_;
  Grouping grouping_;
  FragmentGuard fragment_guard_{fields_enforced(policy_)};
  std::vector<Path> paths_;             // by queue class
  std::vector<FieldBits> read_behind_;  // by stage
  bool goes_on_plainly_ = true;         // of the stage in hand
  size_t last_jumping_stage_ = SIZE_MAX;
  size_t jumping_stages_ = 0;
};

}  // namespace

PlanRank RuleMapping::rank_at(RulePosition position) const {
  const auto later = std::ranges::lower_bound(slots, position, {}, &Slot::position);
  return rank_of_slot(static_cast<uint32_t>(later - slots.begin()));
}

Planned make_plan(PolicyCopy policy, const std::vector<QueueSet>& queues, const PlanLimits& limits) {
  return Planner(policy, limits).run(queues);
}

}  // namespace weir::tier
