// The XDP tier: keeps a plan of the policy's drops in the kernel, and never one that would change a verdict
// or a counter.
//
// Plans are built in the background, from a copy. A commit only takes out of force what it may have made
// wrong, before workers see it: for a rule on narrow addresses or ports the packets that have those (an
// exemption), and for any other all the entries behind it. Those packets go to the workers until the next
// plan.
#pragma once

#include <future>

#include "weir/pipeline/offload.h"
#include "weir/xdp/tier/plan_version.h"

namespace weir::tier {

struct TierOptions {
  EarlySamples* samples = nullptr;
  std::optional<DropLimits> limits;  // lower than the kernel's
  // While changes keep coming, planning rests this many times as long as it worked.
  unsigned rest = 19;
  bool leave_in_force = false;  // when the tier goes, for an XDP program that may outlive it
};

// Belongs to the policy's writer, and must go before the policy and `kernel` do.
class Tier final : public Offload {
 public:
  Tier(Policy& policy, EarlyDropper& kernel, const TierOptions& options = {});
  ~Tier() override;
  Tier(const Tier&) = delete;
  Tier& operator=(const Tier&) = delete;

  void layout_will_change() noexcept override;
  void rules_will_change(const RuleTable& table, const StageUpdate& update) noexcept override;
  void sets_will_change(const sets::Catalog& before, const sets::Catalog& after) noexcept override;
  void rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept override;
  void stage_left(const RuleTable& table) noexcept override;
  std::chrono::milliseconds maintain() noexcept override;

  Traffic rule_traffic(const RuleTable& table, RuleId id) const override;
  Traffic stage_traffic(const RuleTable& table) const override;
  void add_totals(PolicyTotals& totals) const override;
  std::optional<Placement> placement(size_t stage, RuleId id) const override;
  bool is_settled() const override { return !outdated_ && !next_ && !previous_; }

 private:
  using Clock = std::chrono::steady_clock;
  struct Built {
    RuleMapping mapping;
    std::unique_ptr<LoadedDrops> loaded;
    std::chrono::nanoseconds work;
  };

  template <class Visit>
  void for_each_version(Visit visit) const {
    for (PlanVersion* version : {previous_.get(), current_.get(), next_.get()}) {
      if (version != nullptr) visit(*version);
    }
  }
  void note_change() noexcept { outdated_ = changed_ = true; }
  unsigned sides_reaching(RulePosition position) const noexcept;
  void mark_stale(RulePosition from) noexcept;
  bool exempt_difference(std::string_view name, const sets::AddressSet& before,
                         const sets::AddressSet& after) noexcept;
  void enforce() noexcept;

  std::chrono::milliseconds advance(Clock::time_point now);
  std::chrono::milliseconds begin_when_rested(Clock::time_point now);
  void copy_slice();
  void adopt(Built built);
  void retire_previous();
  void pass_samples_on(bool all = false);
  std::string explain_no_slot(size_t stage, uint32_t slot_or_reason) const;

  Policy& policy_;
  EarlyDropper& kernel_;
  const TierOptions options_;
  RetiredCounters retired_;

  // The kernel has room for two plans, so the next one is begun only once the previous one is unloaded.
  std::unique_ptr<PlanVersion> previous_;
  std::unique_ptr<PlanVersion> current_;
  std::unique_ptr<PlanVersion> next_;
  std::optional<PolicyCopier> copier_;
  std::future<Built> building_;
  std::future<PlanVersion::SlotCounts> unloading_;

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
