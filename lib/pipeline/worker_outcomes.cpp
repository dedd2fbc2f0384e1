#include <algorithm>
#include <utility>

#include "weir/pipeline/worker_run.h"

namespace weir {
namespace {

// An action is called once for all the packets that share an outcome.
template <class Visit>
void for_each_outcome(const Outcome* const* outcome_of, PacketMask packets, Visit visit) {
  while (packets != 0) {
    const Outcome* const outcome = outcome_of[*Bits(packets)];
    PacketMask alike = 0;
    for (const unsigned i : Bits(packets)) alike |= PacketMask{outcome_of[i] == outcome} << i;
    packets &= ~alike;
    visit(*outcome, alike);
  }
}

}  // namespace

void Worker::Run::follow_rule(size_t stage, const Outcome& outcome, PacketMask packets) {
  burst_->settle_all(packets, outcome.verdict, outcome.port);
  if (!outcome.is_plain) finish_outcome(stage, outcome, packets);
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
  for_each_outcome(outcome_of, unfinished,
                   [&](const Outcome& outcome, PacketMask alike) { finish_outcome(stage, outcome, alike); });
}

// A stage that monitors runs only its meters, to count what they would drop.
void Worker::Run::rehearse_rules(size_t stage, const SegmentedArray<Outcome*>& outcomes, PacketMask matched) {
  const Outcome* outcome_of[kMaxBurst];
  PacketMask metered = 0;
  for (const unsigned i : Bits(matched)) {
    outcome_of[i] = outcomes[found_.rule[i]];
    metered |= PacketMask{outcome_of[i]->meters} << i;
  }
  for_each_outcome(outcome_of, metered,
                   [&](const Outcome& outcome, PacketMask alike) { run_actions(stage, outcome, alike); });
}

void Worker::Run::finish_outcome(size_t stage, const Outcome& outcome, PacketMask packets) {
  const PacketMask kept = run_actions(stage, outcome, packets);
  if (outcome.is_final) return;
  if (caching_ && !outcome.actions.empty()) cache_->forget(kept);
  send_on(stage, outcome, outcome.leaves_key_stale ? parse(kept) : kept);
}

// Returns the packets that no action refused.
PacketMask Worker::Run::run_actions(size_t stage, const Outcome& outcome, PacketMask packets) {
  const bool monitor = snapshot_->steps[stage].monitor;
  if (outcome.rewrites) tally_.keep_lengths();
  for (const Outcome::Step& step : outcome.actions) {
    const bool meters = step.effect == ActionType::Effect::Meters;
    if (meters ? !counting_ : monitor) continue;
    if (acting_.tracker != nullptr)
      acting_.tracker->before_action(packets, step.effect,
                                     outcome.is_final && outcome.verdict != Verdict::Drop);
    acting_.drops.packets = 0;
    step.action->apply(*burst_, packets, acting_);
    if (acting_.drops.packets != 0) {
      packets &= ~acting_.drops.packets;
      if (meters) tally_.count(outcome.excess[index_].traffic, acting_.drops.packets);
      report_drops(stage);
      if (!monitor) carry_out_drops();
    }
    if (acting_.settled != 0) packets &= ~std::exchange(acting_.settled, 0);
    if (step.then_parse) packets = parse(packets);
    if (packets == 0) break;
  }
  return packets;
}

void Worker::Run::report_drops(size_t stage) {
  if ((followed_ & acting_.drops.packets) != 0)
    picker_.refused(stage, followed_ & acting_.drops.packets, acting_.drops);
  if (observer_ == nullptr) return;
  for (const unsigned i : Bits(acting_.drops.packets)) observer_->refused(i, stage, acting_.drops.cause[i]);
}

void Worker::Run::carry_out_drops() {
  for (PacketMask left = acting_.drops.packets; left != 0;) {
    const DropCause cause = acting_.drops.cause[*Bits(left)];
    PacketMask alike = 0;
    for (const unsigned i : Bits(left)) {
      burst_->verdict[i] = Verdict::Drop;
      alike |= PacketMask{acting_.drops.cause[i] == cause} << i;
    }
    if (counting_) tally_.count(totals().drops[static_cast<unsigned>(cause)], alike);
    left &= ~alike;
  }
}

void Worker::Run::send_on(size_t stage, const Outcome& outcome, PacketMask packets) {
  if (outcome.treatment.verdict == Treatment::Kind::Next) {
    waiting_[stage + 1] |= packets;
    return;
  }
  const size_t target = snapshot_->routing->position_of_key[outcome.jump];
  for (const unsigned i : Bits(packets)) {
    jumps_[i] = (jumped_ & just_packet(i)) != 0 ? jumps_[i] + 1 : 1;
    if (jumps_[i] > kMaxJumps) {
      burst_->settle(i, Verdict::Aborted);
    } else {
      waiting_[target] |= just_packet(i);
    }
  }
  jumped_ |= packets;
  resume_ = std::min(resume_, target);
}

}  // namespace weir
