// The inside of a Worker. worker.cpp has what is done once a burst, worker_stages.cpp the walk through the
// stages, worker_go_on.cpp that through a stage where several rules may match, worker_outcomes.cpp what
// follows a match, and worker_fragments.cpp what only a burst with fragments needs.
#pragma once

#include "weir/pipeline/burst_counter.h"
#include "weir/pipeline/cache_governor.h"
#include "weir/pipeline/fragment_hook.h"
#include "weir/pipeline/path_mtu.h"
#include "weir/pipeline/policy_state.h"
#include "weir/pipeline/rule_shares.h"
#include "weir/pipeline/worker.h"

namespace weir {

// Takes a burst through the stages. The packets that wait at each stage are a bit mask, and the earliest
// stage that has any runs next, so a stage sees all its packets at once unless a rule jumps back to it.
class Worker::Run {
 public:
  Run(PolicyState& state, std::optional<unsigned> index, Observer* observer);

  void process(Burst& burst);
  bool has_held() const { return holder_ != nullptr; }
  void release_held(const Burst& beside, bool all);

 private:
  void clear_notes();
  PacketMask parse(PacketMask packets);
  void begin_hooks();
  void let_hooks_intercept();
  void finish_hooks();
  void count_verdicts();
  void fit_to_ports();
  void give_up_buffers();

  // Returns the packets that are still in the burst.
  PacketMask look_for_fragments(PacketMask packets, FragmentHook::Layer layer) {
    const PacketMask fragments = packets & burst_->fragments;
    return fragments == 0 || snapshot_->fragments == nullptr ? packets
                                                             : follow_fragments(packets, fragments, layer);
  }
  PacketMask look_into_tunnels(PacketMask packets);
  PacketMask follow_fragments(PacketMask packets, PacketMask fragments, FragmentHook::Layer layer);
  void amend_followers(size_t stage, PacketMask packets) {
    if (const PacketMask followers = packets & burst_->followers) [[unlikely]]
      following_->amend(stage, followers, found_);
  }

  void run_stages();
  void run_stages_with_cache();
  void run_stage(size_t stage, PacketMask packets);
  void skip_stages(size_t stage, PacketMask packets);
  void fetch_outcomes(const Snapshot::Step& step, PacketMask matched) const;
  void take_default(PacketMask packets);

  struct Walk;
  void run_stage_going_on(size_t stage, PacketMask packets);
  PacketMask look_further(size_t stage, Walk& walk, PacketMask packets);
  void take_rule(size_t stage, Walk& walk, const Outcome& outcome, PacketMask packets);

  void follow_rule(size_t stage, const Outcome& outcome, PacketMask packets);
  void follow_shares(size_t stage, const SegmentedArray<Outcome*>& outcomes, const RuleShares& shares,
                     PacketMask matched);
  void follow_rules(size_t stage, const SegmentedArray<Outcome*>& outcomes, PacketMask matched);
  void rehearse_rules(size_t stage, const SegmentedArray<Outcome*>& outcomes, PacketMask matched);
  void finish_outcome(size_t stage, const Outcome& outcome, PacketMask packets);
  PacketMask run_actions(size_t stage, const Outcome& outcome, PacketMask packets);
  void report_drops(size_t stage);
  void carry_out_drops();
  void send_on(size_t stage, const Outcome& outcome, PacketMask packets);

  WorkerTotals& totals() { return state_.totals[index_]; }
  HopLog hop_log() const;

  PolicyState& state_;
  const bool counting_;
  const unsigned index_;
  Observer* const observer_;

  // For the burst in hand.
  const Snapshot* snapshot_ = nullptr;
  Burst* burst_ = nullptr;
  FragmentHook* following_ = nullptr;  // null between bursts
  size_t resume_ = 0;
  size_t most_jumps_ = 0;  // of any packet

  BurstCounter counter_;
  bool caching_ = false;
  ActionRun acting_;
  Matches found_;
  PacketMask waiting_[kMaxStages + 1] = {};  // all zero between bursts
  PacketMask jumped_[kMaxJumps] = {};  // entry n, below most_jumps_, has those that jumped more than n times
  std::vector<BurstHook*> hooks_;      // room for acting_.hooks
  std::optional<FlowCache> cache_;     // if it counts
  CacheGovernor governor_;
  FragmentHook* holder_ = nullptr;  // from the first fragment on
  Answers answers_{hop_log()};
  PathMtu path_mtu_{answers_, hop_log()};
};

}  // namespace weir
