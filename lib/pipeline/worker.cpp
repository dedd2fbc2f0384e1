#include "weir/pipeline/worker.h"

#include <algorithm>
#include <utility>

#include "weir/pipeline/worker_run.h"

namespace weir {

void Worker::release_held(const Burst& beside, bool all) noexcept {
  if (run_->has_held()) [[unlikely]]
    run_->release_held(beside, all);
}

void Worker::Run::process(Burst& burst) {
  if (counting_) state_.grace.enter(index_);
  snapshot_ = state_.published.load(std::memory_order_acquire);
  burst_ = &burst;
  most_jumps_ = 0;
  counter_.begin(burst);
  const PacketMask long_frames = burst.reframed || burst.longest_length > kLongFrame
                                     ? packets_above(burst.key.word[kWordLength], kLongFrame) & burst.all()
                                     : 0;
  answers_.begin(burst, *snapshot_, long_frames);
  path_mtu_.begin(burst, long_frames);

  if ((snapshot_->words_read & kNoteWords) != 0) clear_notes();
  begin_hooks();

  waiting_[0] = look_for_fragments(parse(burst.all()), FragmentHook::Layer::Outer);
  if (snapshot_->looks_into_tunnels) [[unlikely]]
    waiting_[0] = look_into_tunnels(waiting_[0]);
  if (!acting_.hooks.empty()) let_hooks_intercept();
  snapshot_->chains.empty() || !counting_ ? run_stages() : run_stages_with_cache();
  acting_.hooks.empty() ? fit_to_ports() : finish_hooks();

  if (counting_) {
    state_.grace.leave(index_);
    count_verdicts();
  }
  if (following_ != nullptr || acting_.taken != 0) [[unlikely]]
    give_up_buffers();
}

inline void Worker::Run::fit_to_ports() {
  if (!path_mtu_.has_work()) return;
  counter_.keep_lengths();
  acting_.drops.packets = 0;
  path_mtu_.judge(burst_->all() & ~acting_.taken, acting_.drops);
  if (acting_.drops.packets != 0) {
    report_drops(snapshot_->steps.size());
    carry_out_drops();
  }
  if (acting_.hooks.empty()) path_mtu_.send_fragments();
}

void Worker::Run::give_up_buffers() {
  fill_entries(burst_->verdict, std::exchange(burst_->held, 0) | std::exchange(acting_.taken, 0),
               Verdict::Drop);
  burst_->followers = 0;
  following_ = nullptr;
  acting_.follows_fragments = false;
}

void Worker::Run::clear_notes() {
  for (const unsigned word : Bits(kNoteWords)) std::fill_n(burst_->key.word[word], kMaxBurst, 0);
}

// Returns the packets that are well formed; the others get their verdict.
PacketMask Worker::Run::parse(PacketMask packets) {
  Malformed causes[kMaxBurst];
  const PacketMask malformed = parse_burst(*burst_, packets, snapshot_->words_read, causes);
  for (BurstHook* hook : acting_.hooks) {
    if (malformed != 0 || hook->acts()) hook->parsed(packets, malformed, causes);
  }
  const Outcome& outcome = snapshot_->routing->malformed;
  for (const unsigned i : Bits(malformed)) {
    burst_->settle(i, outcome.verdict, outcome.port);
    if (counting_) counter_.count(totals().malformed[static_cast<unsigned>(causes[i])], just_packet(i));
    if (observer_ != nullptr) observer_->malformed(i, causes[i]);
  }
  return packets & ~malformed;
}

void Worker::Run::begin_hooks() {
  size_t count = 0;
  for (const std::shared_ptr<HookPlan>& plan : snapshot_->hooks) {
    if (BurstHook* const hook = plan->begin(*snapshot_, *burst_, acting_)) hooks_[count++] = hook;
  }
  acting_.hooks = {hooks_.data(), count};
}

void Worker::Run::let_hooks_intercept() {
  answers_.before_hooks(waiting_[0]);
  acting_.drops.packets = 0;
  for (BurstHook* hook : acting_.hooks) {
    if (hook->acts()) hook->before_stages(waiting_[0], acting_.drops);
  }
  if (acting_.drops.packets == 0) return;
  waiting_[0] &= ~acting_.drops.packets;
  report_drops(snapshot_->steps.size());
  carry_out_drops();
}

void Worker::Run::finish_hooks() {
  for (BurstHook* hook : acting_.hooks) {
    if (!hook->acts()) continue;
    acting_.drops.packets = 0;
    hook->before_leaving(acting_.drops);
    if (acting_.drops.packets == 0) continue;
    report_drops(snapshot_->steps.size());
    carry_out_drops();
  }
  fit_to_ports();
  for (BurstHook* hook : acting_.hooks) hook->finished(*burst_, counter_.lengths());
  path_mtu_.send_fragments();
}

void Worker::Run::count_verdicts() {
  for (PacketMask left = burst_->all(); left != 0;) {
    const Verdict verdict = burst_->verdict[*Bits(left)];
    const PacketMask alike = burst_->with_verdict(verdict);
    counter_.count(totals().verdicts[static_cast<unsigned>(verdict)], alike);
    left &= ~alike;
  }
}

Worker::Run::Run(PolicyState& state, std::optional<unsigned> index, Observer* observer)
    : state_(state),
      counting_(index.has_value()),
      index_(index.value_or(0)),
      observer_(observer),
      hooks_(state.parts.size()) {
  acting_.worker = index_;
  acting_.trial = !counting_;
  acting_.answers = &answers_;
  acting_.path_mtu = &path_mtu_;
  if (!counting_ || index_ >= state.totals.size()) return;
  acting_.copies = &totals().copies;
  cache_.emplace(totals().cache);
}

HopLog Worker::Run::hop_log() const {
  const bool has_counters = counting_ && index_ < state_.totals.size();
  return {has_counters ? state_.totals[index_].hop_events.data() : nullptr, observer_};
}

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

void Worker::process(Burst& burst) noexcept { run_->process(burst); }

}  // namespace weir
