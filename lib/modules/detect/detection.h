#pragma once

#include <filesystem>
#include <list>

#include "weir/modules/detect/attack_text.h"
#include "weir/modules/detect/detector.h"
#include "weir/modules/detect/mitigation.h"
#include "weir/modules/sampling/sample_stream.h"

namespace weir::detect {

// A policy's detectors, live or in a replay. They read the sample stream, and have no part in the packet
// path. Writer thread only.
class Detection final : public PolicyPart, private StreamConsumer {
 public:
  explicit Detection(Policy& policy)
      : policy_(policy), stream_(policy.part<SampleStream>()), mitigation_(policy) {}

  // Does what is due, which may commit. Returns how soon to call it again; nothing if there is no detector.
  std::optional<Time> advance();

  // Where the daemon keeps what the detectors have learned. Set it before the daemon's parts are made.
  std::filesystem::path baseline_file;
  std::vector<SavedDetector> save() const;
  // For the detectors of those names that the first advance makes.
  void restore(std::vector<SavedDetector> saved) { restored_ = std::move(saved); }

  // Hears of each event once its rules are in force, with the detector's `notify`.
  std::function<void(const AttackEvent&, std::span<const std::string>)> on_event;
  // For when the daemon stops: tells of an end to each attack that goes on. Their rules stay.
  void announce_ends();
  // Hears why the rules could not be changed, once for each cause.
  std::function<void(std::string_view)> on_failure;

  // Those that go on, the largest first; then, unless `active_only`, the latest that have ended.
  std::vector<AttackRecord> attacks(bool active_only) const;
  void add_report(Report& out, bool active_only) const;
  std::string text(size_t most_attacks) const;
  ClockZero clock_zero() const;
  bool is_in_use() const { return !settings().detectors.empty() || !history_.empty(); }

  void prepare(const Layout& /*next*/) override { layout_may_have_changed_ = true; }
  void add_counters(Report& stats, bool brief) override;
  std::string counters_text(size_t most_rows) override;
  std::chrono::seconds longest_memory() const override;
  void replay_starts(ClockZero date) override { capture_start_ = date; }
  void replay_reached(std::chrono::nanoseconds /*time*/) override { advance(); }

 private:
  void take(const StreamSample& sample) override;
  const Settings& settings() const { return policy_.layout().settings.get<Settings>(); }
  void follow_settings(Time now);
  void subscribe();
  void enforce();
  void announce(const Detector& detector, std::span<AttackEvent> events);
  void set_mode(AttackRecord& attack, const DetectorSpec& spec) const;

  Policy& policy_;
  SampleStream& stream_;
  bool layout_may_have_changed_ = true;
  std::optional<ClockZero> capture_start_;
  uint64_t last_id_ = 0;
  std::list<Detector> detectors_;
  std::vector<SavedDetector> restored_;
  SampleStream::Subscription subscription_;
  Time next_tick_{};
  Mitigation mitigation_;
  std::string failure_;               // of the last commit
  std::deque<AttackRecord> history_;  // the latest first
};

}  // namespace weir::detect
