// The XDP tier: keeps a plan of the policy in the kernel, and never one that would change a verdict or a
// counter. The same plan stands in for the workers while they are gone.
//
// Plans are built in the background, from a copy. Until the next one, a commit only takes out of force what
// it may have made wrong, and before workers see it: the packets that meet a changed rule (it is pending),
// or, for many changes, those with its addresses or ports (an exemption). A commit that is too broad for
// either waits for a new plan. If such commits come too fast for that, all entries behind the change go
// stale. A change of a set needs none of this while the plan has room to be patched in place.
#pragma once

#include <future>

#include "weir/pipeline/offload.h"
#include "weir/xdp/tier/plan_version.h"

namespace weir::tier {

struct TierOptions {
  EarlySamples* samples = nullptr;
  std::optional<PlanLimits> limits;  // lower than the kernel's
  // While changes keep coming, planning rests this many times as long as it worked.
  unsigned rest = 19;
  // A commit that has waited for a plan is followed by this many times as long in which none does.
  unsigned pause_after_waiting = 4;
  bool leave_in_force = false;  // when the tier goes, for an XDP program that may outlive it
};

// Belongs to the policy's writer, and must go before the policy and `kernel` do.
class Tier final : public Offload {
 public:
  Tier(Policy& policy, KernelPlans& kernel, const TierOptions& options = {});
  ~Tier() override;
  Tier(const Tier&) = delete;
  Tier& operator=(const Tier&) = delete;

  void layout_will_change() noexcept override;
  void rules_will_change(const RuleTable& table, const StageUpdate& update) noexcept override;
  void sets_will_change(const sets::Catalog& before, const sets::Catalog& after) noexcept override;
  void rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept override;
  void stage_left(const RuleTable& table) noexcept override;
  void tap_will_open() noexcept override;
  void leave_resets(bool to_workers) noexcept override { kernel_.leave_resets(to_workers); }
  void committed() noexcept override;
  std::chrono::milliseconds maintain() noexcept override;

  Traffic rule_traffic(const RuleTable& table, RuleId id) const override;
  Traffic stage_traffic(const RuleTable& table) const override;
  void add_totals(PolicyTotals& totals) const override;
  Placement placement(size_t stage, RuleId id) const override;
  void forecast(const PlacementVisitor& visit) const override;
  bool is_settled() const override { return !outdated_ && !next_ && !previous_; }

  // Puts a plan of the policy as it is now in force, and waits for that. Throws if it cannot be made.
  void catch_up();

  // Hands XDP's samples to the sample stream, as maintain also does. `all` leaves none that was there.
  void feed_stream(bool all) noexcept;
  // Fills in the verdict and the rule for a slot of the flow table, or returns false. The flow table sets it.
  std::function<bool(uint32_t slot, StreamSample& sample)> describe_flow;

 private:
  using Clock = std::chrono::steady_clock;
  // Without a change, after which a stream of them is taken to have ended.
  static constexpr std::chrono::milliseconds kQuiet{50};
  struct Built {
    RuleMapping mapping;
    std::unique_ptr<LoadedPlan> loaded;
    std::chrono::nanoseconds work;
  };

  template <class Visit>
  void for_each_version(Visit visit) const {
    for (PlanVersion* version : {previous_.get(), current_.get(), next_.get()}) {
      if (version != nullptr) visit(*version);
    }
  }
  void note_change() noexcept {
    was_settled_ = was_settled_ || (is_settled() && Clock::now() - last_change_ >= kQuiet);
    outdated_ = changed_ = true;
  }
  unsigned sides_reaching(RulePosition position) const noexcept;
  bool add_pending(unsigned sides, std::span<const PendingChange> changes, size_t most) noexcept;
  bool cover_rule(unsigned sides, ByteView match, RulePosition position, bool tightens) noexcept;
  bool exempt(unsigned sides, ByteView match, RulePosition position, bool tightens) noexcept;
  std::optional<RulePosition> follow_sets(PlanVersion& version, bool may_patch) noexcept;
  bool cover_addresses(unsigned sides, const PlanSets::Use& use, RulePosition position,
                       sets::AddressView addresses);
  void leave_uncovered(RulePosition from) noexcept;
  void mark_uncovered_stale(std::optional<RulePosition> by_sets) noexcept;
  void enforce() noexcept;

  std::chrono::milliseconds advance(Clock::time_point now);
  std::chrono::milliseconds begin_when_rested(Clock::time_point now);
  void begin();
  void copy_slice();
  Built build(PolicyCopy copy, unsigned side) const;
  void note_failure(const std::exception& error) noexcept;
  void adopt(Built built);
  void retire_previous(bool wait);
  void pass_samples_on(bool all = false);
  PlanLimits limits() const { return options_.limits.value_or(kernel_.limits()); }

  Policy& policy_;
  KernelPlans& kernel_;
  SampleStream& stream_;
  const TierOptions options_;
  RetiredCounters retired_;

  // The kernel has room for two plans, so the next one is begun only once the previous one is unloaded.
  std::unique_ptr<PlanVersion> previous_;
  std::unique_ptr<PlanVersion> current_;
  std::unique_ptr<PlanVersion> next_;
  std::optional<PolicyCopier> copier_;
  std::future<Built> building_;
  std::future<PlanVersion::SlotCounts> unloading_;

  // What the commit in hand changes, and neither pending changes nor exemptions cover.
  struct Uncovered {
    std::optional<RulePosition> from;
    bool layout = false;
  };
  Uncovered uncovered_;
  bool sets_have_changed_ = false;  // in that commit
  bool was_settled_ = false;        // before it
  FieldBits rewrites_ = 0;          // of any rule's effect so far
  Clock::time_point may_wait_again_;

  bool outdated_ = true;  // something changed since the last copy began
  bool changed_ = false;  // since the last maintain
  Clock::time_point last_change_;
  Clock::time_point last_plan_;
  Clock::time_point retry_at_;
  std::chrono::nanoseconds work_{0};  // that the last plan took
  std::string failure_;
  uint64_t sample_generation_ = 0;
};

}  // namespace weir::tier
