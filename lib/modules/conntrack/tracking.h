#pragma once

#include <bitset>

#include "weir/modules/conntrack/connections.h"
#include "weir/pipeline/burst_hook.h"
#include "weir/pipeline/policy.h"

namespace weir::conntrack {

// Where packets have a ct_state.
struct TrackedStages {
  size_t first = SIZE_MAX;  // from which on they are looked up
  // Monitors ahead of it. A look-up there would change what enforcing stages see, so they only get a glance.
  std::bitset<kMaxStages + 1> glancing;

  bool have_state(size_t stage) const noexcept { return stage >= first || glancing[stage]; }
  bool operator==(const TrackedStages&) const = default;
};

// Puts one worker's tracker on the packet path.
class TrackingHook final : public BurstHook {
 public:
  TrackingHook(Tracker& tracker, const TrackedStages& stages) : tracker_(tracker), stages_(stages) {}

  Tracker& tracker() const noexcept { return tracker_; }

  void parsed(PacketMask packets, PacketMask malformed, const Malformed* /*causes*/) noexcept override {
    tracker_.parsed(packets, malformed);
  }

  PacketMask before_stage(size_t stage, PacketMask packets) noexcept override {
    const PacketMask forgotten = tracker_.forget_glance();
    if (stage >= stages_.first) return forgotten | tracker_.look_up(packets);
    return forgotten | (stages_.glancing[stage] ? tracker_.glance(packets) : 0);
  }

  void before_action(PacketMask packets, ActionType::Effect effect, bool leaving) noexcept override {
    tracker_.before_action(packets, effect, leaving);
  }

  void before_default(PacketMask packets, bool has_actions) noexcept override {
    if (has_actions) tracker_.complete(packets);
  }

  PacketMask before_copying(PacketMask packets, Drops& drops) noexcept override {
    return tracker_.conclude(packets, drops);
  }

  void before_leaving(Drops& drops) noexcept override { tracker_.finish(drops); }

 private:
  Tracker& tracker_;
  const TrackedStages& stages_;
};

// A policy's connection table, which lasts for as long as some rule needs it. Writer thread only.
class Tracking final : public PolicyPart {
 public:
  explicit Tracking(Policy& policy) : policy_(policy) {}

  // Null unless some rule needs them. It lasts until the next commit.
  Connections* connections() const;
  const Settings& settings() const { return policy_.layout().settings.get<Settings>(); }

  TrackedStages stages() const;

  // Only the daemon calls this, before the first commit. `tracker` may be null, and must outlive the policy.
  void track_host_with(HostTracker* tracker);
  // For an action that translates. `tables` must outlive the policy's versions.
  void follow_addresses(const route::Tables& tables);
  bool tracks_host() const { return host_table() != nullptr; }

  // Those of the workers, and then this host's own. An expiry counts from connections()->now().
  void for_each(const std::function<void(const Connection&)>& visit) const;
  // Also tells whoever has offloaded them.
  size_t flush(const Connections::Filter& filter);

  void plan(std::span<const std::shared_ptr<RuleTable>> tables, Snapshot& next) override;
  void commit() noexcept override;
  void clean_up() noexcept override;
  void retire(const Snapshot& old) noexcept override;
  std::chrono::milliseconds maintain() noexcept override;
  std::chrono::seconds longest_memory() const override;
  void expire() override;
  void replay_reached(std::chrono::nanoseconds time) override;

  // In tracking_report.cpp.
  void add_counters(Report& stats, bool brief) override;
  std::string counters_text(size_t most_rows) override;
  void explain(const Notes& notes) override;

 private:
  struct Plan;

  HostTable* host_table() const;
  void look_at_host();

  Policy& policy_;
  HostTracker* host_tracker_ = nullptr;
  uint64_t port_secret_ = 0;  // none offline, so that two replays agree
  OwnAddresses addresses_;
  std::vector<IpAddress> last_addresses_;
  std::vector<IpAddress> lost_addresses_;  // at the last look
  std::chrono::steady_clock::time_point next_look_;
  unsigned looks_ = 0;
  std::shared_ptr<Plan> plan_;  // null while nothing is tracked
  std::shared_ptr<Plan> next_;
  bool next_is_enforced_ = false;
};

}  // namespace weir::conntrack
