#include "weir/pipeline/worker.h"

#include <x86intrin.h>

#include <algorithm>

#include "weir/act/conntrack/connections.h"
#include "weir/pipeline/cache_governor.h"
#include "weir/pipeline/picker.h"
#include "weir/pipeline/policy_state.h"

namespace weir {
namespace {

PacketMask only(unsigned packet) { return PacketMask{1} << packet; }

void settle(Burst& burst, unsigned packet, Verdict verdict, PortIndex forward_to = 0) {
  burst.verdict[packet] = verdict;
  burst.out_port[packet] = verdict == Verdict::Forward ? forward_to : burst.in_port;
}

void settle_all(Burst& burst, PacketMask packets, const Outcome& outcome) {
  if (packets == burst.all()) {
    std::fill_n(burst.verdict, kMaxBurst, outcome.verdict);
    std::fill_n(burst.out_port, kMaxBurst,
                outcome.verdict == Verdict::Forward ? outcome.port : burst.in_port);
  } else {
    for (const unsigned i : Bits(packets)) settle(burst, i, outcome.verdict, outcome.port);
  }
}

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

// Takes a burst through the stages. The packets that wait at each stage are a bit mask, and the earliest
// stage that has any runs next, so a stage sees all its packets at once unless a rule jumps back to it.
class Worker::Run {
 public:
  Run(PolicyState& state, std::optional<unsigned> index, Observer* observer)
      : state_(state),
        counting_(index.has_value()),
        index_(index.value_or(0)),
        observer_(observer),
        picker_(index_) {
    acting_.worker = index_;
    acting_.trial = !counting_;
    if (!counting_ || index_ >= state.totals.size()) return;
    acting_.copies = &totals().copies;
    cache_.emplace(totals().cache);
  }

  void process(Burst& burst) {
    if (counting_) state_.grace.enter(index_);
    snapshot_ = state_.published.load(std::memory_order_acquire);
    burst_ = &burst;
    jumped_ = 0;
    received_lengths_ = burst.key.word[kWordLength];
    received_bytes_ = sum_of(received_lengths_, burst.size);
    followed_ = snapshot_->taps && counting_ ? picker_.begin(*snapshot_, burst) : 0;

    if ((snapshot_->words_read & kNoteWords) != 0) clear_notes();
    acting_.tracker = snapshot_->tracks_connections ? &begin_tracking() : nullptr;

    waiting_[0] = parse(burst.all());
    snapshot_->chains.empty() || !counting_ ? run_stages() : run_stages_with_cache();
    if (acting_.tracker != nullptr) finish_tracking();

    if (!counting_) return;
    if (followed_ != 0) picker_.finish(burst, followed_, received_lengths_);
    state_.grace.leave(index_);
    count_verdicts();
  }

 private:
  void run_stages() {
    const size_t end = snapshot_->steps.size();
    for (size_t stage = 0; stage < end;) {
      resume_ = stage + 1;
      if (waiting_[stage] != 0) run_stage(stage, std::exchange(waiting_[stage], 0));
      stage = resume_;
    }
    take_default(std::exchange(waiting_[end], 0));
  }

  void run_stages_with_cache() {
    const bool forced = snapshot_->routing->layout.flow_cache == CacheMode::On;
    caching_ = forced || governor_.uses_cache();
    cache_->begin(forced || governor_.admits());
    const bool timing = governor_.is_timing();
    const uint64_t start = timing ? __rdtsc() : 0;
    run_stages();
    governor_.record(burst_->size, timing ? __rdtsc() - start : 0);
    caching_ = false;
  }

  void count(TrafficCounter& counter, PacketMask packets) const {
    // Whichever are fewer are added up: these packets, or the others.
    const PacketMask others = burst_->all() & ~packets;
    const bool are_most = std::popcount(packets) > std::popcount(others);
    uint64_t bytes = 0;
    for (const unsigned i : Bits(are_most ? others : packets)) bytes += received_lengths_[i];
    counter.add(std::popcount(packets), are_most ? received_bytes_ - bytes : bytes);
  }

  void clear_notes() {
    for (const unsigned word : Bits(kNoteWords)) std::fill_n(burst_->key.word[word], kMaxBurst, 0);
  }

  conntrack::Tracker& begin_tracking() const {
    conntrack::Connections& connections = *snapshot_->connections;
    conntrack::Tracker& tracker = counting_ ? connections.tracker(index_) : connections.trial_tracker();
    tracker.begin(*burst_, snapshot_->routing->layout.connections);
    return tracker;
  }

  void look_up_connections(PacketMask packets) {
    const PacketMask changed = acting_.tracker->look_up(packets);
    if (caching_) cache_->forget(changed);
  }

  void finish_tracking() {
    acting_.drops.packets = 0;
    acting_.tracker->finish(acting_.drops);
    report_drops(snapshot_->steps.size());
    carry_out_drops();
  }

  // Returns the packets that are well formed; the others get their verdict.
  PacketMask parse(PacketMask packets) {
    Malformed causes[kMaxBurst];
    const PacketMask malformed = parse_burst(*burst_, packets, snapshot_->words_read, causes);
    if (acting_.tracker != nullptr) acting_.tracker->parsed(packets, malformed);
    const Outcome& outcome = snapshot_->routing->malformed;
    for (const unsigned i : Bits(malformed)) {
      settle(*burst_, i, outcome.verdict, outcome.port);
      if (counting_) count(totals().malformed[static_cast<unsigned>(causes[i])], only(i));
      if (observer_ != nullptr) observer_->malformed(i, causes[i]);
      if ((followed_ & only(i)) != 0) picker_.malformed(i, causes[i]);
    }
    return packets & ~malformed;
  }

  void run_stage(size_t stage, PacketMask packets) {
    Burst& burst = *burst_;
    if (stage >= snapshot_->first_tracking_stage) look_up_connections(packets);
    if (!snapshot_->routing->scopes[stage].covers(burst)) {
      waiting_[stage + 1] |= packets;
      return;
    }
    const Snapshot::Step& step = snapshot_->steps[stage];
    found_.decided = 0;
    found_.trial = !counting_;
    if (caching_ && step.chain != nullptr) {
      cache_->classify(*step.chain, stage, burst, packets, found_);
    } else {
      step.classifier->classify(burst, packets, found_);
    }

    const PacketMask matched = packets & ~packets_with(found_.rule, kNoRule);
    // Floods and plain forwarding often bring a whole burst to one rule.
    const RuleId first = matched != 0 ? found_.rule[*Bits(matched)] : kNoRule;
    const bool one_rule = matched != 0 && (matched & ~packets_with(found_.rule, first)) == 0;
    if (step.is_large && !one_rule) fetch_rules(step, matched);
    if (observer_ != nullptr) {
      for (const unsigned i : Bits(packets)) observer_->looked(i, stage, found_.rule[i]);
      for (const unsigned i : Bits(found_.decided & packets)) observer_->decided(i, stage, found_.verdict[i]);
    }

    if ((followed_ & matched) != 0) picker_.matched(stage, followed_ & matched, found_);

    const PacketMask decided = found_.decided & packets;
    if (step.monitor) {
      waiting_[stage + 1] |= packets;
      rehearse_rules(stage, *step.outcomes, matched & ~decided);
    } else {
      if ((followed_ & decided) != 0) picker_.undecided(followed_ & decided & ~matched);
      for (const unsigned i : Bits(decided)) settle(burst, i, found_.verdict[i]);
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
    count(counters.entered, packets);
    one_rule ? count(counters.by_rule[first], matched) : count_rules(counters, matched);
  }

  void fetch_rules(const Snapshot::Step& step, PacketMask matched) const {
    const SegmentedArray<TrafficCounter>& counters = step.counters[index_].by_rule;
    const SegmentedArray<Outcome*>& outcomes = *step.outcomes;
    for (const unsigned i : Bits(step.has_one_outcome ? 0 : matched)) prefetch(&outcomes[found_.rule[i]]);
    for (const unsigned i : Bits(matched)) prefetch_for_write(&counters[found_.rule[i]]);
  }

  void count_rules(StageCounters& counters, PacketMask matched) {
    const uint32_t* const lengths = received_lengths_;
    const RuleId* const rules = found_.rule;
    for (const unsigned i : Bits(matched)) counters.by_rule[rules[i]].add(1, lengths[i]);
  }

  void follow_rule(size_t stage, const Outcome& outcome, PacketMask packets) {
    settle_all(*burst_, packets, outcome);
    if (!outcome.is_plain) finish_outcome(stage, outcome, packets);
  }

  void finish_outcome(size_t stage, const Outcome& outcome, PacketMask packets) {
    const PacketMask kept = run_actions(stage, outcome, packets);
    if (outcome.is_final) return;
    if (caching_ && !outcome.actions.empty()) cache_->forget(kept);
    send_on(stage, outcome, outcome.leaves_key_stale ? parse(kept) : kept);
  }

  void follow_rules(size_t stage, const SegmentedArray<Outcome*>& outcomes, PacketMask matched) {
    const Outcome* outcome_of[kMaxBurst];
    Burst& burst = *burst_;
    PacketMask unfinished = 0;
    for (const unsigned i : Bits(matched)) {
      const Outcome* const outcome = outcome_of[i] = outcomes[found_.rule[i]];
      settle(burst, i, outcome->verdict, outcome->port);
      unfinished |= PacketMask{!outcome->is_plain} << i;
    }
    for_each_outcome(outcome_of, unfinished, [&](const Outcome& outcome, PacketMask alike) {
      finish_outcome(stage, outcome, alike);
    });
  }

  // A stage that monitors runs only its meters, to count what they would drop.
  void rehearse_rules(size_t stage, const SegmentedArray<Outcome*>& outcomes, PacketMask matched) {
    const Outcome* outcome_of[kMaxBurst];
    PacketMask metered = 0;
    for (const unsigned i : Bits(matched)) {
      outcome_of[i] = outcomes[found_.rule[i]];
      metered |= PacketMask{outcome_of[i]->meters} << i;
    }
    for_each_outcome(outcome_of, metered,
                     [&](const Outcome& outcome, PacketMask alike) { run_actions(stage, outcome, alike); });
  }

  // Returns the packets that no action refused.
  PacketMask run_actions(size_t stage, const Outcome& outcome, PacketMask packets) {
    const bool monitor = snapshot_->steps[stage].monitor;
    if (outcome.rewrites && received_lengths_ != saved_lengths_) {
      std::copy_n(received_lengths_, burst_->size, saved_lengths_);
      received_lengths_ = saved_lengths_;
    }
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
        if (meters) count(outcome.excess[index_].traffic, acting_.drops.packets);
        report_drops(stage);
        if (!monitor) carry_out_drops();
      }
      if (acting_.settled != 0) packets &= ~std::exchange(acting_.settled, 0);
      if (step.then_parse) packets = parse(packets);
      if (packets == 0) break;
    }
    return packets;
  }

  void report_drops(size_t stage) {
    if ((followed_ & acting_.drops.packets) != 0)
      picker_.refused(stage, followed_ & acting_.drops.packets, acting_.drops);
    if (observer_ == nullptr) return;
    for (const unsigned i : Bits(acting_.drops.packets)) observer_->refused(i, stage, acting_.drops.cause[i]);
  }

  void carry_out_drops() {
    for (PacketMask left = acting_.drops.packets; left != 0;) {
      const DropCause cause = acting_.drops.cause[*Bits(left)];
      PacketMask alike = 0;
      for (const unsigned i : Bits(left)) {
        burst_->verdict[i] = Verdict::Drop;
        alike |= PacketMask{acting_.drops.cause[i] == cause} << i;
      }
      if (counting_) count(totals().drops[static_cast<unsigned>(cause)], alike);
      left &= ~alike;
    }
  }

  void send_on(size_t stage, const Outcome& outcome, PacketMask packets) {
    if (outcome.treatment.verdict == Treatment::Kind::Next) {
      waiting_[stage + 1] |= packets;
      return;
    }
    const size_t target = snapshot_->routing->position_of_key[outcome.jump];
    for (const unsigned i : Bits(packets)) {
      jumps_[i] = (jumped_ & only(i)) != 0 ? jumps_[i] + 1 : 1;
      if (jumps_[i] > kMaxJumps) {
        settle(*burst_, i, Verdict::Aborted);
      } else {
        waiting_[target] |= only(i);
      }
    }
    jumped_ |= packets;
    resume_ = std::min(resume_, target);
  }

  void take_default(PacketMask packets) {
    if (packets == 0) return;
    const Outcome& outcome = snapshot_->routing->unmatched;
    settle_all(*burst_, packets, outcome);
    for (const unsigned i : Bits(observer_ != nullptr ? packets : 0)) observer_->unmatched(i);
    if (acting_.tracker != nullptr && !outcome.actions.empty()) acting_.tracker->complete(packets);
    // These only lead to several ports, and drop nothing.
    for (const Outcome::Step& step : outcome.actions) step.action->apply(*burst_, packets, acting_);
    if ((followed_ & packets) != 0) picker_.undecided(followed_ & packets);
    if (counting_) count(totals().unmatched, packets);
  }

  void count_verdicts() {
    for (PacketMask left = burst_->all(); left != 0;) {
      const Verdict verdict = burst_->verdict[*Bits(left)];
      const PacketMask alike = burst_->with_verdict(verdict);
      count(totals().verdicts[static_cast<unsigned>(verdict)], alike);
      left &= ~alike;
    }
  }

  WorkerTotals& totals() { return state_.totals[index_]; }

  PolicyState& state_;
  const bool counting_;
  const unsigned index_;
  Observer* const observer_;

  // For the burst in hand.
  const Snapshot* snapshot_ = nullptr;
  Burst* burst_ = nullptr;
  size_t resume_ = 0;
  PacketMask jumped_ = 0;
  uint8_t jumps_[kMaxBurst] = {};               // valid for the packets in jumped_
  PacketMask followed_ = 0;                     // by the picker
  const uint32_t* received_lengths_ = nullptr;  // which counters go by: the burst's own until a rewrite
  uint64_t received_bytes_ = 0;
  bool caching_ = false;
  uint32_t saved_lengths_[kMaxBurst] = {};
  ActionRun acting_;
  Matches found_;
  PacketMask waiting_[kMaxStages + 1] = {};  // all zero between bursts
  Picker picker_;
  std::optional<FlowCache> cache_;  // if it counts
  CacheGovernor governor_;
};

Worker::Worker(std::unique_ptr<Run> run) : run_(std::move(run)) {}

Worker::Worker(Policy& policy, unsigned index, Observer* observer)
    : run_(std::make_unique<Run>(*policy.state_, index, observer)) {
  if (index >= policy.state_->options.workers) throw Error("the policy has no counters for this worker");
}

Worker Worker::uncounted(Policy& policy, Observer& observer) {
  return Worker(std::make_unique<Run>(*policy.state_, std::nullopt, &observer));
}

Worker::Worker(Worker&&) noexcept = default;
Worker::~Worker() = default;

void Worker::run(PacketIo& ports, Burst& burst) noexcept {
  while (ports.receive(burst)) {
    if (burst.size == 0) continue;
    run_->process(burst);
    ports.dispatch(burst);
  }
}

void Worker::process(Burst& burst) noexcept { run_->process(burst); }

}  // namespace weir
