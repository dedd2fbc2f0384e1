// A stage in which some rule has the action `go_on: N`. A packet that meets such a rule is looked up again,
// with the key that it came with. In these looks `mark` reads 0 at first and then N, by which the rule leaves
// itself and the earlier ones out. So any classifier will do, and finds the matching rules in their order.
#include <algorithm>
#include <utility>

#include "weir/pipeline/rule_table.h"
#include "weir/pipeline/worker_run.h"

namespace weir {
namespace {

// Bounds a packet's cost. The last look is from behind every place, so it still finds a rule that ends the
// walk.
constexpr unsigned kMostRulesGoneOnFrom = 64;

// Calls visit(outcome, its packets) for each outcome among `packets`.
template <class OutcomeOf, class Visit>
void for_each_outcome(PacketMask packets, OutcomeOf outcome_of, Visit visit) {
  while (packets != 0) {
    const Outcome* const outcome = outcome_of(*Bits(packets));
    PacketMask alike = 0;
    for (const unsigned i : Bits(packets)) alike |= PacketMask{outcome_of(i) == outcome} << i;
    packets &= ~alike;
    visit(*outcome, alike);
  }
}

}  // namespace

std::optional<LookupBound> RuleTable::bound() const {
  std::optional<LookupBound> bound = stage().bound();
  if (!bound) return bound;
  const size_t looks = 1 + std::min<size_t>(rules_going_on_, kMostRulesGoneOnFrom + 1);
  const bool was_high = bound->steps > LookupBound::kHighSteps;
  bound->steps *= looks;
  bound->checks *= looks;
  if (was_high || bound->steps <= LookupBound::kHighSteps) return bound;
  bound->costly_count = rules_going_on_;
  bound->reason = "go on, and each takes one more lookup";
  for (RuleId id = 0; id < id_limit_ && bound->costly.size() < LookupBound::kMostNamed; ++id) {
    if (records_[id] != nullptr && records_[id]->goes_on) bound->costly.push_back(id);
  }
  return bound;
}

struct Worker::Run::Walk {
  PacketMask looking = 0;
  PacketMask ended = 0;     // by an action or by the stage itself, which gave the verdict
  PacketMask directed = 0;  // they have a `decider`, whose verdict is not `next`
  PacketMask stale = 0;     // their keys, for a later stage
  uint32_t place[kMaxBurst] = {};
  const Outcome* decider[kMaxBurst] = {};
};

void Worker::Run::run_stage_going_on(size_t stage, PacketMask packets) {
  const Snapshot::Step& step = snapshot_->steps[stage];
  if (counting_) counter_.count(step.counters[index_].entered, packets);
  Walk walk{.looking = packets};
  for (unsigned taken = 0; walk.looking != 0; ++taken) {
    if (taken == kMostRulesGoneOnFrom) std::ranges::fill(walk.place, UINT32_MAX);
    const PacketMask matched = look_further(stage, walk, std::exchange(walk.looking, 0));
    for_each_outcome(
        matched, [&](unsigned i) { return (*step.outcomes)[found_.rule[i]]; },
        [&](const Outcome& outcome, PacketMask alike) { take_rule(stage, walk, outcome, alike); });
  }

  PacketMask left = packets & ~walk.ended;
  for (const unsigned i : Bits(left & walk.directed)) left &= ~(PacketMask{walk.decider[i]->is_final} << i);
  if ((left & walk.stale) != 0) left = (left & ~walk.stale) | parse(left & walk.stale);
  waiting_[stage + 1] |= left & ~walk.directed;
  for_each_outcome(
      left & walk.directed, [&](unsigned i) { return walk.decider[i]; },
      [&](const Outcome& outcome, PacketMask alike) { send_on(stage, outcome, alike); });
}

// Returns the packets that have a rule to follow in found_.
PacketMask Worker::Run::look_further(size_t stage, Walk& walk, PacketMask packets) {
  const Snapshot::Step& step = snapshot_->steps[stage];
  uint32_t* const marks = burst_->key.word[kWordMark];
  found_.decided = 0;
  found_.trial = !counting_;
  std::swap_ranges(marks, marks + kMaxBurst, walk.place);
  step.classifier->classify(*burst_, packets, found_);
  amend_followers(stage, packets);
  std::swap_ranges(marks, marks + kMaxBurst, walk.place);

  // A rule that has not left itself out would be found for ever.
  for (const unsigned i : Bits(packets & ~packets_with(found_.rule, kNoRule))) {
    const uint32_t next = (*step.outcomes)[found_.rule[i]]->go_on;
    if (next != 0 && next <= walk.place[i]) found_.rule[i] = kNoRule;
  }
  const PacketMask matched = packets & ~packets_with(found_.rule, kNoRule);
  const PacketMask decided = found_.decided & packets;
  if (observer_ != nullptr) {
    for (const unsigned i : Bits(packets)) observer_->looked(i, stage, found_.rule[i]);
    for (const unsigned i : Bits(decided)) observer_->decided(i, stage, found_.verdict[i]);
  }
  found_.only_rule = kNoRule;
  for (BurstHook* hook : acting_.hooks) hook->classified(stage, packets, matched, found_);
  for (const unsigned i : Bits(counting_ ? matched : 0))
    step.counters[index_].by_rule[found_.rule[i]].add(1, counter_.lengths()[i]);
  if (!step.monitor) {
    for (const unsigned i : Bits(decided)) burst_->settle(i, found_.verdict[i]);
    walk.ended |= decided;
  }
  return matched & ~decided;
}

// The first verdict other than `next` stands, unless a later rule drops.
void Worker::Run::take_rule(size_t stage, Walk& walk, const Outcome& outcome, PacketMask packets) {
  if (snapshot_->steps[stage].monitor) {
    run_actions(stage, outcome, packets);
  } else {
    if (outcome.treatment.verdict != Treatment::Kind::Next) {
      const bool drops = outcome.treatment.verdict == Treatment::Kind::Drop;
      const PacketMask deciding = drops ? packets : packets & ~walk.directed;
      for (const unsigned i : Bits(deciding)) walk.decider[i] = &outcome;
      burst_->settle_all(deciding, outcome.verdict, outcome.port);
      walk.directed |= deciding;
    }
    const PacketMask kept = run_actions(stage, outcome, packets);
    if (caching_ && !outcome.actions.empty()) cache_->forget(kept);
    if (outcome.leaves_key_stale) walk.stale |= kept;
    walk.ended |= packets & ~kept;
    packets = kept;
  }
  if (outcome.go_on == 0) return;
  for (const unsigned i : Bits(packets)) walk.place[i] = outcome.go_on;
  walk.looking |= packets;
}

}  // namespace weir
