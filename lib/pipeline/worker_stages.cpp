#include <x86intrin.h>

#include <utility>

#include "weir/base/prefetch.h"
#include "weir/pipeline/rule_hits.h"
#include "weir/pipeline/worker_run.h"

namespace weir {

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
  const Snapshot::Step& step = snapshot_->steps[stage];
  if (step.scope != nullptr && !step.scope->covers(burst)) {
    waiting_[stage + 1] |= packets;
    return;
  }
  if (step.goes_on) [[unlikely]]
    return run_stage_going_on(stage, packets);
  if (caching_ && !is_followed && cache_->knows_no_rule(step.chain, stage, packets))
    return skip_stages(stage, packets);
  found_.decided = 0;
  found_.trial = !counting_;
  if (caching_ && step.chain != nullptr) {
    cache_->classify(*step.chain, stage, burst, packets, found_);
  } else {
    step.classifier->classify(burst, packets, found_);
  }
  amend_followers(stage, packets);

  const RuleShares shares(found_.rule, packets, step.only_outcome == nullptr && !step.monitor);
  const PacketMask matched = shares.matched();
  const PacketMask scattered = shares.scattered();
  found_.only_rule = shares.only_rule();
  RuleHits hits;
  if (scattered != 0 && counting_) hits.find(step.counters[index_].by_rule, found_.rule, scattered);
  if (step.is_large && step.only_outcome == nullptr) fetch_outcomes(step, scattered);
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
    if (step.only_outcome != nullptr && matched != 0) {
      follow_rule(stage, *step.only_outcome, matched & ~decided);
    } else {
      follow_shares(stage, *step.outcomes, shares, matched & ~decided);
    }
  }
  // Last, so that the counters have had time to arrive.
  if (!counting_) return;
  StageCounters& counters = step.counters[index_];
  counter_.count(counters.entered, packets);
  for (const auto& [rule, share] : shares.shares()) counter_.count(counters.by_rule[rule], share);
  if (scattered != 0) hits.count(scattered, counter_.lengths());
}

// The cache knows that this stage has no rule for the packets. In a long chain that mostly holds for the next
// ones too.
void Worker::Run::skip_stages(size_t stage, PacketMask packets) {
  const Snapshot::Step* const steps = snapshot_->steps.data();
  const size_t end = snapshot_->steps.size();
  const Traffic traffic = counter_.traffic_of(packets);
  do {
    steps[stage].counters[index_].entered.add(traffic.packets, traffic.bytes);
    ++stage;
  } while (stage < end && steps[stage].scope == nullptr && !steps[stage].goes_on &&
           cache_->knows_no_rule(steps[stage].chain, stage, packets));
  waiting_[stage] |= packets;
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
