#include <algorithm>
#include <utility>

#include "weir/pipeline/worker_run.h"

namespace weir {
namespace {

// Sorts packets into groups, so that an action is called once for all that share it.
class Groups {
 public:
  void put(unsigned packet, const void* group) {
    group_of_[packet] = group;
    hints_[packet] = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(group));
  }

  // Calls visit(one member, all members) for each group among `packets`.
  template <class Visit>
  void for_each(PacketMask packets, Visit visit) const {
    while (packets != 0) {
      const unsigned first = *Bits(packets);
      PacketMask alike = 0;
      for (const unsigned i : Bits(packets_with(hints_, hints_[first]) & packets))
        alike |= PacketMask{group_of_[i] == group_of_[first]} << i;
      packets &= ~alike;
      visit(first, alike);
    }
  }

 private:
  const void* group_of_[kMaxBurst];
  uint32_t hints_[kMaxBurst] = {};  // the low halves, which vectors compare
};

}  // namespace

void Worker::Run::follow_rule(size_t stage, const Outcome& outcome, PacketMask packets) {
  burst_->settle_all(packets, outcome.verdict, outcome.port);
  if (!outcome.is_plain) finish_outcome(stage, outcome, packets);
}

// Actions may keep state, so the packets of different rules that have some stay together and in order.
void Worker::Run::follow_shares(size_t stage, const SegmentedArray<Outcome*>& outcomes,
                                const RuleShares& shares, PacketMask matched) {
  RuleShares::Share acting{};
  for (const RuleShares::Share& share : shares.shares()) {
    if (const Outcome& outcome = *outcomes[share.rule]; outcome.is_plain) {
      follow_rule(stage, outcome, matched & share.packets);
      matched &= ~share.packets;
    } else {
      acting = share;
    }
  }
  if (matched == 0) return;
  if ((matched & ~acting.packets) == 0) return follow_rule(stage, *outcomes[acting.rule], matched);
  follow_rules(stage, outcomes, matched);
}

void Worker::Run::follow_rules(size_t stage, const SegmentedArray<Outcome*>& outcomes, PacketMask matched) {
  const Outcome* outcome_of[kMaxBurst];
  Burst& burst = *burst_;
  PacketMask unfinished = 0;
  for (const unsigned i : Bits(matched)) {
    const Outcome* const outcome = outcome_of[i] = outcomes[found_.rule[i]];
    burst.settle(i, outcome->verdict, outcome->port);
    unfinished |= PacketMask{!outcome->is_plain} << i;
  }
  if (unfinished == 0) return;

  Groups groups;
  const Action* only_actions[kMaxBurst];
  for (const unsigned i : Bits(unfinished)) {
    groups.put(i, outcome_of[i]->group);
    only_actions[i] = outcome_of[i]->only_action;
  }
  groups.for_each(unfinished, [&](unsigned first, PacketMask alike) {
    acting_.joined = only_actions[first] != nullptr ? only_actions : nullptr;
    finish_outcome(stage, *outcome_of[first], alike);
  });
  acting_.joined = nullptr;
}

// A stage that monitors runs only its meters, to count what they would drop.
void Worker::Run::rehearse_rules(size_t stage, const SegmentedArray<Outcome*>& outcomes, PacketMask matched) {
  Groups groups;
  PacketMask metered = 0;
  for (const unsigned i : Bits(matched)) {
    const Outcome* const outcome = outcomes[found_.rule[i]];
    groups.put(i, outcome);
    metered |= PacketMask{outcome->meters} << i;
  }
  groups.for_each(metered, [&](unsigned first, PacketMask alike) {
    run_actions(stage, *outcomes[found_.rule[first]], alike);
  });
}

void Worker::Run::finish_outcome(size_t stage, const Outcome& outcome, PacketMask packets) {
  const PacketMask kept = run_actions(stage, outcome, packets);
  if (outcome.is_final) return;
  if (caching_ && !outcome.actions.empty()) cache_->forget(kept);
  send_on(stage, outcome, outcome.leaves_key_stale ? parse(kept) : kept);
}

// Returns the packets that no action refused. The stage behind the last stands for `default`.
PacketMask Worker::Run::run_actions(size_t stage, const Outcome& outcome, PacketMask packets) {
  const bool monitor = acting_.monitor = stage < snapshot_->steps.size() && snapshot_->steps[stage].monitor;
  if (outcome.rewrites) counter_.keep_lengths();
  for (const Outcome::Step& step : outcome.actions) {
    const bool meters = step.effect == ActionType::Effect::Meters;
    if (meters ? !counting_ : monitor) continue;
    const bool changes = changes_frame(step.effect);
    if (changes)
      answers_.before_change(packets,
                             outcome.is_final && outcome.go_on == 0 && &step == &outcome.actions.back());
    if (step.effect == ActionType::Effect::Wraps) path_mtu_.before_wrapping(packets);
    for (BurstHook* hook : acting_.hooks) {
      if (hook->acts())
        hook->before_action(packets, step.effect, outcome.is_final && outcome.verdict != Verdict::Drop);
    }
    acting_.drops.packets = 0;
    step.action->apply(*burst_, packets, acting_);
    if (changes) answers_.after_change(step.effect);
    if (acting_.drops.packets != 0) {
      packets &= ~acting_.drops.packets;
      if (meters) counter_.count(outcome.excess[index_].traffic, acting_.drops.packets);
      report_drops(stage);
      if (!monitor) carry_out_drops();
    }
    if (acting_.settled != 0) packets &= ~std::exchange(acting_.settled, 0);
    if (step.then_parse) packets = parse(packets);
    if (step.effect == ActionType::Effect::Unwraps)
      answers_.before_hooks(look_for_fragments(packets, FragmentHook::Layer::Unwrapped));
    if (packets == 0) break;
  }
  return packets;
}

void Worker::Run::report_drops(size_t stage) {
  for (BurstHook* hook : acting_.hooks) hook->refused(stage, acting_.drops);
  if (observer_ == nullptr) return;
  for (const unsigned i : Bits(acting_.drops.packets)) observer_->refused(i, stage, acting_.drops.cause[i]);
}

void Worker::Run::carry_out_drops() {
  for (PacketMask left = acting_.drops.packets; left != 0;) {
    const DropCause cause = acting_.drops.cause[*Bits(left)];
    const PacketMask alike = left & packets_with(acting_.drops.cause, cause);
    fill_entries(burst_->verdict, alike, Verdict::Drop);
    if (counting_) counter_.count(totals().drops[static_cast<unsigned>(cause)], alike);
    left &= ~alike;
  }
}

void Worker::Run::send_on(size_t stage, const Outcome& outcome, PacketMask packets) {
  if (outcome.treatment.verdict == Treatment::Kind::Next) {
    waiting_[stage + 1] |= packets;
    return;
  }
  const size_t target = snapshot_->routing->position_of_key[outcome.jump];
  PacketMask again = packets;
  for (size_t times = 0; again != 0 && times < kMaxJumps; ++times) {
    if (times == most_jumps_) jumped_[most_jumps_++] = 0;
    again &= std::exchange(jumped_[times], jumped_[times] | again);
  }
  for (const unsigned i : Bits(again)) burst_->settle(i, Verdict::Aborted);
  waiting_[target] |= packets & ~again;
  resume_ = std::min(resume_, target);
}

}  // namespace weir
