#include <x86intrin.h>

#include <utility>

#include "weir/base/prefetch.h"
#include "weir/pipeline/rule_hits.h"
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
  bool is_followed = observer_ != nullptr || burst.followers != 0;
  for (BurstHook* hook : acting_.hooks) {
    if (!hook->acts()) continue;
    is_followed = true;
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
  if (caching_ && !is_followed && cache_->knows_no_rule(step.chain, stage, packets)) {
    waiting_[stage + 1] |= packets;
    return counter_.count(step.counters[index_].entered, packets);
  }
  found_.decided = 0;
  found_.trial = !counting_;
  if (caching_ && step.chain != nullptr) {
    cache_->classify(*step.chain, stage, burst, packets, found_);
  } else {
    step.classifier->classify(burst, packets, found_);
  }
  amend_followers(stage, packets);

  const auto [matched, first, one_rule] = survey(found_.rule, packets);
  const bool several_rules = matched != 0 && !one_rule;
  RuleHits hits;
  if (several_rules && counting_) hits.find(step.counters[index_].by_rule, found_.rule, matched);
  if (several_rules && step.is_large && !step.has_one_outcome) fetch_outcomes(step, matched);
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
  if (one_rule) counter_.count(counters.by_rule[first], matched);
  if (several_rules) hits.count(matched, counter_.lengths());
}

void Worker::Run::fetch_outcomes(const Snapshot::Step& step, PacketMask matched) const {
  const SegmentedArray<Outcome*>& outcomes = *step.outcomes;
  for (const unsigned i : Bits(matched)) prefetch(&outcomes[found_.rule[i]]);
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
