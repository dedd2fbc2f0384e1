#include <x86intrin.h>

#include <utility>

#include "weir/base/prefetch.h"
#include "weir/pipeline/worker_run.h"

namespace weir {
namespace {

struct Survey {
  PacketMask matched = 0;
  RuleId first = kNoRule;  // the rule of the first of those
  bool one_rule = false;
};

// Floods and plain forwarding often bring a whole burst to one rule, or to none, which one pass can tell.
[[gnu::always_inline]] inline Survey survey(const RuleId (&rules)[kMaxBurst], PacketMask packets) {
  const RuleId leader = rules[*Bits(packets)];
  const PacketMask unlike = packets & ~packets_with(rules, leader);
  if (unlike == 0) return leader == kNoRule ? Survey{} : Survey{packets, leader, true};
  if (leader != kNoRule) {
    const PacketMask matched = packets & ~packets_with(rules, kNoRule);
    return {matched, leader, (matched & unlike) == 0};
  }
  const RuleId first = rules[*Bits(unlike)];
  return {unlike, first, (unlike & ~packets_with(rules, first)) == 0};
}

}  // namespace

void Worker::Run::run_stages() {
  const size_t end = snapshot_->steps.size();
  for (size_t stage = 0; stage < end;) {
    resume_ = stage + 1;
    if (waiting_[stage] != 0) run_stage(stage, std::exchange(waiting_[stage], 0));
    stage = resume_;
  }
  take_default(std::exchange(waiting_[end], 0));
}

void Worker::Run::run_stages_with_cache() {
  const bool forced = snapshot_->routing->layout.flow_cache == CacheMode::On;
  caching_ = forced || governor_.uses_cache();
  cache_->begin(forced || governor_.admits());
  const bool timing = governor_.is_timing();
  const uint64_t start = timing ? __rdtsc() : 0;
  run_stages();
  governor_.record(burst_->size, timing ? __rdtsc() - start : 0);
  caching_ = false;
}

void Worker::Run::run_stage(size_t stage, PacketMask packets) {
  Burst& burst = *burst_;
  for (BurstHook* hook : acting_.hooks) {
    if (!hook->acts()) continue;
    const PacketMask changed = hook->before_stage(stage, packets);
    if (caching_) cache_->forget(changed);
  }
  if (!snapshot_->routing->scopes[stage].covers(burst)) {
    waiting_[stage + 1] |= packets;
    return;
  }
  const Snapshot::Step& step = snapshot_->steps[stage];
  if (step.goes_on) [[unlikely]]
    return run_stage_going_on(stage, packets);
  found_.decided = 0;
  found_.trial = !counting_;
  if (caching_ && step.chain != nullptr) {
    cache_->classify(*step.chain, stage, burst, packets, found_);
  } else {
    step.classifier->classify(burst, packets, found_);
  }
  amend_followers(stage, packets);

  const auto [matched, first, one_rule] = survey(found_.rule, packets);
  if (step.is_large && !one_rule) fetch_rules(step, matched);
  if (observer_ != nullptr) {
    for (const unsigned i : Bits(packets)) observer_->looked(i, stage, found_.rule[i]);
    for (const unsigned i : Bits(found_.decided & packets)) observer_->decided(i, stage, found_.verdict[i]);
  }

  const PacketMask decided = found_.decided & packets;
  for (BurstHook* hook : acting_.hooks) {
    if ((matched | decided) != 0 || hook->acts()) hook->classified(stage, packets, matched, found_);
  }

  if ((matched | decided) == 0) {
    waiting_[stage + 1] |= packets;
  } else if (step.monitor) {
    waiting_[stage + 1] |= packets;
    rehearse_rules(stage, *step.outcomes, matched & ~decided);
  } else {
    for (const unsigned i : Bits(decided)) burst.settle(i, found_.verdict[i]);
    waiting_[stage + 1] |= packets & ~matched & ~decided;
    if (one_rule || (step.has_one_outcome && matched != 0)) {
      follow_rule(stage, *(*step.outcomes)[first], matched & ~decided);
    } else {
      follow_rules(stage, *step.outcomes, matched & ~decided);
    }
  }
  // Last, so that the counters have had time to arrive.
  if (!counting_) return;
  StageCounters& counters = step.counters[index_];
  counter_.count(counters.entered, packets);
  if (matched != 0)
    one_rule ? counter_.count(counters.by_rule[first], matched) : count_rules(counters, matched);
}

void Worker::Run::fetch_rules(const Snapshot::Step& step, PacketMask matched) const {
  const SegmentedArray<TrafficCounter>& counters = step.counters[index_].by_rule;
  const SegmentedArray<Outcome*>& outcomes = *step.outcomes;
  for (const unsigned i : Bits(step.has_one_outcome ? 0 : matched)) prefetch(&outcomes[found_.rule[i]]);
  for (const unsigned i : Bits(matched)) prefetch_for_write(&counters[found_.rule[i]]);
}

void Worker::Run::count_rules(StageCounters& counters, PacketMask matched) {
  const uint32_t* const lengths = counter_.lengths();
  const RuleId* const rules = found_.rule;
  if (matched == ~PacketMask{0}) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kMaxBurst; ++i) counters.by_rule[rules[i]].add(1, lengths[i]);
  } else {
    for (const unsigned i : Bits(matched)) counters.by_rule[rules[i]].add(1, lengths[i]);
  }
}

void Worker::Run::take_default(PacketMask packets) {
  if (packets == 0) return;
  const Outcome& outcome = snapshot_->routing->unmatched;
  burst_->settle_all(packets, outcome.verdict, outcome.port);
  for (const unsigned i : Bits(observer_ != nullptr ? packets : 0)) observer_->unmatched(i);
  for (BurstHook* hook : acting_.hooks)
    hook->before_default(packets, !outcome.is_plain && outcome.verdict != Verdict::Drop);
  if (!outcome.is_plain) run_actions(snapshot_->steps.size(), outcome, packets);

  if (counting_) counter_.count(totals().unmatched, packets);
}

}  // namespace weir
