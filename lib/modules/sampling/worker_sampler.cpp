#include "weir/modules/sampling/worker_sampler.h"

#include <algorithm>

#include "weir/base/keyed_hash.h"

namespace weir {

WorkerSampler::WorkerSampler(unsigned worker) : worker_(worker), random_(make_secret<uint64_t>()) {}

BurstHook* TapPlan::begin(const Snapshot& snapshot, Burst& burst, const ActionRun& run) noexcept {
  WorkerSampler& own = *workers[run.worker];
  return !run.trial && own.begin(*this, snapshot, burst) ? &own : nullptr;
}

bool WorkerSampler::draw(const TapPlan& plan, const Snapshot& snapshot, const Burst& burst) noexcept {
  const uint32_t one_in = plan.one_in;
  if (std::exchange(one_in_, one_in) != one_in) gap_ = one_in == 1 ? 0 : random_.gap(one_in);
  PacketMask candidates = burst.all();
  if (one_in != 1) {
    for (candidates = 0; gap_ < burst.size; gap_ += 1 + random_.gap(one_in))
      candidates |= PacketMask{1} << gap_;
    gap_ -= burst.size;
  }
  plan_ = &plan;
  snapshot_ = &snapshot;
  candidates_ = candidates;
  for (const unsigned i : Bits(candidates)) {
    decider_[i] = monitor_[i] = {};
    malformed_[i] = Malformed::No;
  }
  for (size_t tap = 0; tap < plan.entries.size(); ++tap) choices_[tap].packets = 0;
  return candidates != 0;
}

void WorkerSampler::classified(size_t stage, PacketMask packets, PacketMask matched,
                               const Matches& found) noexcept {
  if ((candidates_ & matched) != 0) note_matches(stage, candidates_ & matched, found);
  if (!snapshot_->steps[stage].monitor) forget_rule(found.decided & packets & ~matched);
}

void WorkerSampler::note_matches(size_t stage, PacketMask packets, const Matches& found) noexcept {
  const RuleId* const rules = found.rule;
  const Snapshot::Step& step = snapshot_->steps[stage];
  const auto hit = [&](unsigned i) {
    RuleHit made{rules[i], static_cast<uint16_t>(stage)};
    if ((found.decided >> i & 1) != 0) made.decided = found.verdict[i];
    return made;
  };
  for (const unsigned i : Bits(packets)) (step.monitor ? monitor_ : decider_)[i] = hit(i);

  Choice* choice = choices_;
  for (const TapPlan::Entry& entry : plan_->entries) {
    Choice& mine = *choice++;
    const bool sampled = entry.tap->spec.sampled;
    if (entry.rule_by_stage.empty() && !sampled) continue;
    const RuleId wanted = entry.rule_by_stage.empty() ? TapPlan::kAnyRule : entry.rule_by_stage[stage];
    for (const unsigned i : Bits(packets & ~mine.packets)) {
      if (wanted != TapPlan::kAnyRule && wanted != rules[i]) continue;
      mine.weight[i] = sampled ? (*step.outcomes)[rules[i]]->sample_rate : entry.one_in;
      if (sampled && (mine.weight[i] == 0 || !random_.thin(one_in_, mine.weight[i]))) continue;
      mine.packets |= PacketMask{1} << i;
      mine.via[i] = hit(i);
    }
  }
}

void WorkerSampler::refused(size_t stage, const Drops& drops) noexcept {
  for (const unsigned i : Bits(candidates_ & drops.packets)) {
    RuleHit& hit =
        (stage < snapshot_->steps.size() && snapshot_->steps[stage].monitor ? monitor_ : decider_)[i];
    for (size_t tap = 0; tap < plan_->entries.size(); ++tap) {
      if (choices_[tap].via[i] == hit) choices_[tap].via[i].cause = drops.cause[i];
    }
    hit.cause = drops.cause[i];
  }
}

void WorkerSampler::parsed(PacketMask /*packets*/, PacketMask malformed, const Malformed* causes) noexcept {
  for (const unsigned i : Bits(candidates_ & malformed)) malformed_[i] = causes[i];
  forget_rule(malformed);
}

void WorkerSampler::before_default(PacketMask packets, bool /*has_actions*/) noexcept {
  forget_rule(packets);
}

// No rule gave them their verdict.
void WorkerSampler::forget_rule(PacketMask packets) noexcept {
  for (const unsigned i : Bits(candidates_ & packets)) decider_[i] = {};
}

void WorkerSampler::finished(const Burst& burst, const uint32_t* received_lengths) noexcept {
  uint64_t now = 0;
  const Choice* choice = choices_;
  for (const TapPlan::Entry& entry : plan_->entries) {
    const Choice& mine = *choice++;
    const TapSpec& spec = entry.tap->spec;
    const bool by_rule = spec.sampled || !entry.rule_by_stage.empty();
    SampleRing& ring = entry.tap->rings[worker_];
    for (const unsigned i : Bits(by_rule ? mine.packets : candidates_ & ~burst.held)) {
      if (!spec.takes(burst.verdict[i]) || (!spec.sampled && !random_.thin(one_in_, entry.one_in))) continue;
      if (!entry.tap->passes_filter(burst.data[i], burst.length[i], burst.wire_length(i))) continue;
      const uint32_t weight = by_rule ? mine.weight[i] : entry.one_in;
      if (!ring.make_room(weight)) continue;
      if (now == 0)
        now = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
      ring.push({.snapshot = snapshot_,
                 .nanoseconds = now,
                 .length = std::min({burst.length[i], spec.snap_length, kMaxSnapLength}),
                 .wire_length = burst.wire_length(i),
                 .received_length = received_lengths[i],
                 .weight = weight,
                 .decider = decider_[i],
                 .via = by_rule && mine.via[i] != decider_[i] ? mine.via[i] : monitor_[i],
                 .in_port = burst.in_port,
                 .out_port = burst.out_port[i],
                 .verdict = burst.verdict[i],
                 .malformed = malformed_[i]},
                burst.data[i]);
    }
  }
}

}  // namespace weir
